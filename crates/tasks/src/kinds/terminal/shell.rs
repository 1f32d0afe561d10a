//! A shell that is typed at, and its screen.
//!
//! Terminus sleeps for as long as the model asks. We wait for the next prompt instead, so that what
//! the model sees does not depend on how busy the machine is.

use std::time::{Duration, Instant};

use datapalate_sandbox::Terminal;

use super::action::Command;
use crate::Error;

/// Ends every prompt. Terminals ignore it, and no program prints it.
pub const PROMPTED: &str = "\x1b]7770\x07";
/// A command has at least this long, whatever the model asked for, and at most Terminus's limit.
const WAIT_SECONDS: (f64, f64) = (2.0, 60.0);
const ECHO_TIME: Duration = Duration::from_millis(100);
/// As in Terminus. Older output scrolls away.
const SCREEN_BYTES: usize = 10_000;

#[derive(PartialEq)]
enum Until {
    Answered,
    TimeIsUp,
}

pub struct Shell {
    terminal: Terminal,
    /// What the model has not seen yet, after the line that the cursor was on.
    screen: Vec<u8>,
    /// Lines that no prompt has answered yet. A program may have taken some as its input, and then
    /// every wait is as long as the model asked for, until it presses Ctrl-C.
    owed: usize,
    has_ended: bool,
    time_left: Duration,
}

impl Shell {
    pub fn new(terminal: Terminal, to_start: Duration, in_all: Duration) -> Result<Self, Error> {
        let mut shell =
            Self { terminal, screen: Vec::new(), owed: 1, has_ended: false, time_left: to_start };
        shell.wait(to_start, Until::Answered)?;
        let printed = shell.screen();
        shell.time_left = in_all;
        match shell.owed {
            0 => Ok(shell),
            _ => Err(Error::Terminal(format!("its files could not be built: {printed}"))),
        }
    }

    /// Whether the shell has gone, or its time has.
    pub fn is_over(&self) -> bool {
        self.has_ended || self.time_left.is_zero()
    }

    pub fn run(&mut self, Command { keystrokes, duration }: &Command) -> Result<(), Error> {
        let asked = duration.unwrap_or(1.0).clamp(0.0, WAIT_SECONDS.1);
        let keys = match keystrokes.as_str() {
            "" => {
                // At a prompt, it is something in the background that is waited for.
                let until = if self.owed > 0 { Until::Answered } else { Until::TimeIsUp };
                return self.wait(Duration::from_secs_f64(asked), until);
            }
            "C-c" => "\x03",
            "C-d" => "\x04",
            "Enter" => "\n",
            other => other,
        };
        self.wait(Duration::ZERO, Until::TimeIsUp)?;
        let deadline = Instant::now() + Duration::from_secs_f64(asked.max(WAIT_SECONDS.0));
        for line in keys.split_inclusive('\n') {
            self.terminal.press(line.as_bytes());
            self.owed = match line.as_bytes().last() {
                Some(b'\n') => self.owed + 1,
                // Ctrl-C throws away what was typed ahead.
                Some(b'\x03') => 1,
                Some(b'\x04') => self.owed.max(1),
                _ => return self.wait(ECHO_TIME, Until::TimeIsUp),
            };
            self.wait(deadline.saturating_duration_since(Instant::now()), Until::Answered)?;
        }
        Ok(())
    }

    /// Reads for at most this long, and at least what is there already.
    fn wait(&mut self, patience: Duration, until: Until) -> Result<(), Error> {
        let (began, patience) = (Instant::now(), patience.min(self.time_left));
        while !self.has_ended && (self.owed > 0 || until == Until::TimeIsUp) {
            let left = patience.saturating_sub(began.elapsed());
            match self.terminal.receive(left)? {
                Some(bytes) => self.show(&bytes),
                None => self.has_ended = true,
            }
            if left.is_zero() {
                break;
            }
        }
        self.time_left = self.time_left.saturating_sub(began.elapsed());
        Ok(())
    }

    fn show(&mut self, bytes: &[u8]) {
        let (mark, screen) = (PROMPTED.as_bytes(), &mut self.screen);
        let from = screen.len().saturating_sub(mark.len());
        screen.extend(bytes);
        while let Some(at) = screen[from..].windows(mark.len()).position(|part| part == mark) {
            screen.drain(from + at..from + at + mark.len());
            self.owed = self.owed.saturating_sub(1);
        }
        screen.drain(..screen.len().saturating_sub(SCREEN_BYTES));
    }

    /// What is new since the last look.
    pub fn screen(&mut self) -> String {
        let mut text = String::from_utf8_lossy(&self.screen).into_owned();
        text.retain(|c| !c.is_control() || ['\n', '\t'].contains(&c));
        self.screen
            .drain(..self.screen.iter().rposition(|byte| *byte == b'\n').map_or(0, |n| n + 1));
        text.trim_end().into()
    }
}
