//! A page as plain text.

mod markdown;
mod terminal;
