//! The `knowledge` kind.
