//! Only the whole thing is the thing, and nothing runs without end.
