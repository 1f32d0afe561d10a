//! Where a run listens. Windows has no such socket, so there only the types are filled in.

use std::io;
use std::path::Path;

cfg_select! {
    unix => {
        pub use tokio::net::{UnixListener as Listener, UnixStream as Stream};

        /// Call it within a runtime.
        pub fn listen(socket: &Path) -> io::Result<Listener> {
            Listener::bind(socket).map_err(|error| {
                let place = socket.display();
                io::Error::other(format!(
                    "cannot listen at {place}: {error}; set TMPDIR to a short path"
                ))
            })
        }
    }
    _ => {
        pub use tokio::net::{TcpListener as Listener, TcpStream as Stream};

        pub fn listen(_: &Path) -> io::Result<Listener> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }
}
