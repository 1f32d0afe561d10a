//! The real binary, in scratch folders, on a tiny model that the tests make.

mod api;
mod bring_your_own;
mod calibrate;
mod check;
mod compare;
mod init;
mod knowledge;
mod models;
mod multi_turn;
mod outside;
mod place;
mod presets;
mod rank;
mod real;
mod retrieval;
mod run;
mod score;
mod terminal;
mod tiny_model;
mod tools;
mod toolset;
mod upgrade;
