//! No secret reaches a bundle, a log or a report.
