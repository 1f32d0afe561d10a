//! How each command's result reads.

pub mod audit;
pub mod cache;
pub mod calibrate;
pub mod check;
mod classes;
pub mod compare;
pub mod doctor;
pub mod dry_run;
pub mod export;
pub mod init;
pub mod mix;
mod rank;
pub mod report;
pub mod runs;
pub mod score;
mod study;
pub mod tasks;
mod trajectory;
