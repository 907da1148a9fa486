//! The configuration that is written for machines.
