//! The agent's side of a run: `tool` and `mcp`.
//!
//! Compiled alone, this file is the `datapalate` inside the sandbox. It holds no generator and knows no task.
//!
//! A request is a line (`list`, `list json`, `tool NAME` or `mcp`) and then a body. The answer is the exit status as one
//! digit, and then what to print. After `mcp`, both directions carry that protocol instead.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::Path;

/// The socket's name, in the folder of the thin client.
pub const SOCKET: &str = "socket";
pub const FAILED: u8 = 1;
pub const REFUSED: u8 = 2;

cfg_select! {
    unix => {
        type Stream = std::os::unix::net::UnixStream;

        pub fn connect(socket: &Path) -> io::Result<Stream> {
            Stream::connect(socket)
        }
    }
    _ => {
        type Stream = std::net::TcpStream;

        pub fn connect(_: &Path) -> io::Result<Stream> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }
}

pub enum Request<'a> {
    List {
        json: bool,
    },
    /// The arguments are JSON, or `-` to read it from stdin.
    Tool {
        name: &'a str,
        arguments: Option<&'a str>,
    },
    Mcp,
}

impl Request<'_> {
    /// Asks the run that listens on `socket`, prints its answer, and returns the exit status.
    pub fn send(&self, socket: &Path) -> u8 {
        connect(socket).and_then(|run| self.exchange(run)).unwrap_or_else(|error| {
            let message = format!("no answer from the run, which may have ended: {error}");
            match self {
                Self::Mcp => eprintln!("error: {message}"),
                _ => complain(&message),
            }
            FAILED
        })
    }

    fn exchange(&self, mut run: Stream) -> io::Result<u8> {
        let sent = match *self {
            Self::Mcp => return relay(run).map(|()| 0),
            Self::List { json } => run.write_all(if json { b"list json\n" } else { b"list\n" }),
            Self::Tool { name, arguments } => {
                writeln!(run, "tool {}", name.escape_debug())?;
                match arguments {
                    Some("-") => pass(io::stdin(), &run),
                    _ => run.write_all(arguments.unwrap_or_default().as_bytes()),
                }
            }
        };
        // A request that is too long is answered before its end, and that answer says more than a broken pipe.
        run.shutdown(Shutdown::Write).ok();
        let mut status = [0];
        run.read_exact(&mut status).map_err(|error| sent.err().unwrap_or(error))?;
        match pass(run, io::stdout()) {
            Err(error) if !has_left(&error) => Err(error),
            _ => Ok(status[0].wrapping_sub(b'0')),
        }
    }
}

fn relay(mut run: Stream) -> io::Result<()> {
    run.write_all(b"mcp\n")?;
    let requests = run.try_clone()?;
    std::thread::spawn(move || {
        pass(io::stdin(), &requests).ok();
        requests.shutdown(Shutdown::Write)
    });
    pass(run, io::stdout()).or_else(|error| if has_left(&error) { Ok(()) } else { Err(error) })
}

/// Copies without holding anything back. `io::copy` would splice, which keeps a pipe locked while it waits.
fn pass(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 1 << 16];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count]).and_then(|()| to.flush())?,
        }
    }
}

fn has_left(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

/// Prints an error as the run would. The message must hold no character that JSON escapes.
fn complain(message: &str) {
    writeln!(io::stdout(), r#"{{"error":"{message}"}}"#).ok();
}

#[cfg(thin_client)]
fn main() -> std::process::ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.into_string()).collect();
    let Ok(mut words) = words.iter().map(Result::as_deref).collect::<Result<Vec<_>, _>>() else {
        complain("the arguments are not UTF-8");
        return REFUSED.into();
    };
    let json = words.contains(&"--json");
    words.retain(|word| *word != "--json");
    let request = match words[..] {
        [] | ["help" | "tool"] => Request::List { json },
        ["--help" | "-h"] | ["tool" | "mcp", .., "--help" | "-h"] => Request::List { json },
        ["tool", name] => Request::Tool { name, arguments: None },
        ["tool", name, arguments] => Request::Tool { name, arguments: Some(arguments) },
        ["mcp"] => Request::Mcp,
        _ => {
            complain(
                "in a run, datapalate has only `tool NAME [JSON]`, with the JSON as one quoted \
                 word, and `mcp`; `datapalate tool` lists the tools",
            );
            return REFUSED.into();
        }
    };
    // MCP clients strip the environment of the servers that they start, so no variable can name the socket.
    let program = std::env::current_exe().and_then(std::fs::canonicalize).unwrap_or_default();
    request.send(&program.with_file_name(SOCKET)).into()
}
