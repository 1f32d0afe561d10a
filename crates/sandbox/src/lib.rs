//! Runs a program in isolation.
