//! Reading the input documents.
