//! Python packages, installed by pip, uv and Poetry.

mod checking;
mod choosing;
mod closure;
pub mod index;
mod installing;
