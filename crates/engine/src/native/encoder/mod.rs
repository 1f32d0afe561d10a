//! BERT encoders, which turn a text into one vector.

mod config;

pub use config::EncoderShape;
