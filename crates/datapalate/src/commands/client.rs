//! `tool` and `mcp` outside a sandbox, for a run that was started with `--agent mcp`.

use std::path::PathBuf;

use clap::Args;
use datapalate_agents::{Request, socket_of};
use datapalate_records::Error;
use datapalate_store::Status;

use crate::Context;

#[derive(Args, Clone, Default)]
#[command(
    after_help = "Example:\n  datapalate tool data_read '{\"dataset_path\": \"pool.jsonl\", \"n\": 2}'"
)]
pub struct Tool {
    /// Without one, the tools are listed
    pub name: Option<String>,
    /// One JSON object, or - to read it from standard input
    #[arg(value_name = "JSON")]
    pub arguments: Option<String>,
    #[command(flatten)]
    pub run: Mcp,
}

#[derive(Args, Clone, Default)]
pub struct Mcp {
    /// A run that was started with --agent mcp [default: the only one that waits]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
}

impl Tool {
    pub fn execute(self, context: &Context, json: bool) -> Result<u8, Error> {
        let request = match &self.name {
            Some(name) => Request::Tool { name, arguments: self.arguments.as_deref() },
            None => Request::List { json },
        };
        Ok(request.send(&self.run.socket(context)?))
    }
}

impl Mcp {
    pub fn execute(self, context: &Context) -> Result<u8, Error> {
        Ok(Request::Mcp.send(&self.socket(context)?))
    }

    fn socket(&self, context: &Context) -> Result<PathBuf, Error> {
        let store = context.store()?;
        let runs = match &self.run {
            Some(id) => vec![store.run(id.parse()?)?],
            None => store.runs()?,
        };
        let open = runs.iter().filter(|run| run.status != Status::Finished);
        let waiting: Vec<_> = open.filter_map(|run| socket_of(&store.run_folder(run.id))).collect();
        match waiting.as_slice() {
            [socket] => Ok(socket.clone()),
            [] => Err(Error::Input(
                "no run waits for a client; if yours has its answer, it has gone on. `datapalate run TASK \
                 --agent mcp` starts another"
                    .into(),
            )),
            _ => Err(Error::Input("several runs wait for a client; name one with --run".into())),
        }
    }
}
