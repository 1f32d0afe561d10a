//! The `multi-turn` kind.
