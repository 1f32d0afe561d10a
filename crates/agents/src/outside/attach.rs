//! A run that waits for the user's own client. Nothing isolates that client.

use std::path::{Path, PathBuf};
use std::time::Duration;

use datapalate_arena::Tools;
use datapalate_records::Error;
use datapalate_tasks::Protocol;

use super::client::{SOCKET, connect};
use super::dispatcher;

const PAUSE: Duration = Duration::from_millis(200);

/// Where the run with this folder listens, if it waits for a client. The folder has only a link
/// to the socket, since a socket's own path must be short.
pub fn socket_of(run_folder: &Path) -> Option<PathBuf> {
    std::fs::read_link(run_folder.join(SOCKET)).ok().filter(|path| connect(path).is_ok())
}

pub fn play(tools: &Tools) -> Result<(), Error> {
    let (folder, link) = (datapalate_os::private().tempdir()?, tools.run_folder().join(SOCKET));
    let (socket, workspace) = (folder.path().join(SOCKET), std::path::absolute(&tools.workspace)?);
    let workspace = workspace.display();
    // Clients cut long instructions, Claude Code at 2 KB.
    let instructions = format!(
        "Your folder is {workspace}. Read TASK.md there first: it has the goal, the rows and the \
         budget. Work on your own until the task is done."
    );
    let last_call = match tools.protocol() {
        Protocol::Optimize => "submit_final",
        Protocol::Rank => "check_assignment",
    };
    dispatcher::serve(tools, &socket, Some(instructions), |dispatcher| {
        // An interrupted process may have left one.
        fs_err::remove_file(&link).ok();
        datapalate_os::symlink(&socket, &link)?;
        let store = std::path::absolute(tools.store_folder())?.display().to_string();
        tools.wait_at(&socket, &format!(
            "{run} waits for a client. Its MCP server is `datapalate mcp --run {run} --store {}`, \
             and its files are in {workspace}. It goes on once {last_call} has succeeded and the \
             client has left. From a shell that is at once, so make that call last.",
            shlex::try_quote(&store).unwrap_or_default(),
            run = tools.run(),
        ))?;
        while !dispatcher.is_done() {
            if let Some(ending) = tools.exhausted()? {
                tools.end(ending)?;
                break;
            }
            std::thread::sleep(PAUSE);
        }
        Ok(fs_err::remove_file(&link)?)
    })
}
