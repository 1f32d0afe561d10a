//! A finished program with what it printed.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use crate::{Child, Error, Exit, Limit, Stream};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    /// As a shell gives it: the exit code, or 128 plus the number of a fatal signal.
    pub status: i32,
    /// Standard output and standard error, in the order written.
    pub text: String,
    pub timed_out: bool,
    /// Whether the middle of the text was left out. A line in its place says how much.
    pub cut: bool,
    pub limit: Option<Limit>,
    /// Each `host:port` that the proxy refused, once.
    pub refused: Vec<String>,
}

impl Output {
    pub(crate) fn collect(
        mut child: Child,
        mut stream: Stream,
        time_left: impl Fn() -> Duration,
        most: usize,
    ) -> Result<Self, Error> {
        let reader = std::thread::Builder::new().spawn(move || {
            let mut ends = Ends { most, ..Ends::default() };
            io::copy(&mut stream, &mut ends).map(|_| ends)
        })?;
        while !time_left().is_zero() && child.try_wait(time_left())?.is_none() {}
        child.wait(Duration::ZERO)?;
        let ends =
            reader.join().map_err(|_| io::Error::other("the program's output was lost"))??;
        // Asked again, since the last of the output may have passed its limit after the program ended.
        let Exit { status, limit, refused } = child.kill()?;
        let (timed_out, cut) = (limit == Some(Limit::Time), ends.left_out > 0);
        Ok(Self { status, text: ends.text(), timed_out, cut, limit, refused })
    }
}

/// Keeps the start and the end of what is written to it, `most` bytes in all.
#[derive(Default)]
struct Ends {
    most: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: usize,
}

impl Ends {
    fn text(mut self) -> String {
        if self.left_out > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}

impl Write for Ends {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (start, end) = bytes.split_at(bytes.len().min(self.most / 2 - self.start.len()));
        self.start.extend(start);
        self.end.extend(end);
        let excess = (self.start.len() + self.end.len()).saturating_sub(self.most);
        self.end.drain(..excess);
        self.left_out += excess;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
