//! The real binary, in scratch folders, on a tiny model that the tests make.

mod bring_your_own;
mod calibrate;
mod check;
mod compare;
mod init;
mod knowledge;
mod models;
mod multi_turn;
mod place;
mod real;
mod retrieval;
mod run;
mod score;
mod tiny_model;
mod tools;
