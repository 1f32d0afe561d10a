//! Serves a run's tools on a Unix socket, to the client in `client/client.rs`.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use datapalate_arena::{Selection, Tools};
use datapalate_records::Error;
use rmcp::model::Tool;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::client::{FAILED, REFUSED};
use super::mcp;
use super::socket::{Listener, Stream, listen};

pub const MOST_REQUEST_BYTES: usize = 4 << 20;
/// Further connections wait their turn.
const MOST_CONNECTIONS: usize = 64;
/// One MCP connection can carry many calls. Further ones are refused.
const MOST_CALLS: usize = 128;
const MOST_HEADING_BYTES: u64 = 256;
const USAGE: &str = "\
datapalate tool NAME [JSON]   calls a tool and prints its result; with -, the JSON comes on stdin
datapalate mcp                serves the same tools over MCP, on stdin and stdout
";

/// What connections share. They cannot borrow the tools, so they pass their calls to threads that do.
pub struct Dispatcher {
    pub tools: Vec<Tool>,
    /// For MCP clients that have not been given the prompt.
    pub instructions: Option<String>,
    calls: mpsc::Sender<Option<Call>>,
    call_slots: Arc<Semaphore>,
    connection_slots: Arc<Semaphore>,
    submitted: AtomicBool,
}

/// No tool, but the last word of a client of the user's own.
const LEAVE: &str = "leave";

/// Hands in `order`, the pool's positions from the best on, if it is given.
fn leave(tools: &Tools, arguments: &Value) -> Result<Value, Error> {
    let order =
        serde_json::from_value::<Option<_>>(arguments["order"].clone()).map_err(|cause| {
            Error::Input(format!("an order is a list of positions in the pool: {cause}"))
        })?;
    if let Some(order) = order {
        Selection::Order(order).hand_in(tools, "The order that a function gave.")?;
    }
    Ok(json!({}))
}

struct Call {
    name: String,
    arguments: Value,
    answer: oneshot::Sender<Result<Value, Error>>,
    _slot: OwnedSemaphorePermit,
}

/// Serves `tools` at `socket` while `meanwhile` runs, and then waits for the calls that have begun.
pub fn serve<T>(
    tools: &Tools,
    socket: &Path,
    instructions: Option<String>,
    meanwhile: impl FnOnce(&Dispatcher) -> Result<T, Error>,
) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { listen(socket) })?;
    let (calls, queue) = mpsc::channel();
    let dispatcher = &Arc::new(Dispatcher {
        tools: tools.definitions().into_iter().map(mcp::describe).collect(),
        instructions,
        calls,
        call_slots: Arc::new(Semaphore::new(MOST_CALLS)),
        connection_slots: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
        submitted: AtomicBool::new(false),
    });
    thread::scope(|scope| {
        let (_open, closed) = oneshot::channel::<()>();
        scope.spawn(move || {
            runtime.spawn(dispatcher.clone().accept(listener));
            runtime.block_on(closed).ok();
            drop(runtime);
            dispatcher.calls.send(None).ok();
        });
        scope.spawn(move || {
            for call in queue.into_iter().map_while(|call| call) {
                // If no thread can be had, the call is dropped and its caller is told.
                thread::Builder::new().spawn_scoped(scope, || dispatcher.execute(tools, call)).ok();
            }
        });
        meanwhile(dispatcher)
    })
}

impl Dispatcher {
    /// Whether an answer has been handed in, and every client has left since.
    pub fn is_done(&self) -> bool {
        // The listener holds one slot for the next connection.
        self.submitted.load(SeqCst)
            && self.connection_slots.available_permits() + 1 >= MOST_CONNECTIONS
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Result<Value, Error> {
        let slot = self.call_slots.clone().try_acquire_owned().map_err(|_| {
            Error::Input(format!("{MOST_CALLS} calls are under way; wait for one to end"))
        })?;
        let (answer, answered) = oneshot::channel();
        self.calls.send(Some(Call { name: name.into(), arguments, answer, _slot: slot })).ok();
        answered.await.map_err(|_| io::Error::other("the call was lost; try it again"))?
    }

    fn execute(&self, tools: &Tools, call: Call) {
        let is_leaving = call.name == LEAVE && self.instructions.is_some();
        let result = match is_leaving {
            true => leave(tools, &call.arguments),
            false => tools.call(&call.name, &call.arguments),
        };
        let hands_in = ["submit_final", "check_assignment"].contains(&call.name.as_str());
        let has_answered = hands_in && tools.has_answer().unwrap_or(false);
        self.submitted.fetch_or(has_answered || (is_leaving && result.is_ok()), SeqCst);
        call.answer.send(result).ok();
    }

    async fn accept(self: Arc<Self>, listener: Listener) {
        while let Ok(slot) = self.connection_slots.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let dispatcher = self.clone();
            tokio::spawn(async move {
                // A client that leaves early harms only itself.
                dispatcher.attend(BufReader::new(client)).await.ok();
                drop(slot);
            });
        }
    }

    async fn attend(self: Arc<Self>, mut client: BufReader<Stream>) -> io::Result<()> {
        let mut heading = String::new();
        (&mut client).take(MOST_HEADING_BYTES).read_line(&mut heading).await?;
        let answer = match heading.trim_end_matches('\n') {
            // `socket_of` connects only to see whether the run still waits.
            "" => return Ok(()),
            "mcp" => return mcp::serve(self, client).await,
            "list" => format!("0{}", self.manual()),
            "list json" => format!("0{}\n", json!({"tools": self.tools})),
            other => {
                let mut body = Vec::new();
                (&mut client).take(MOST_REQUEST_BYTES as u64 + 1).read_to_end(&mut body).await?;
                match self.call_with(other.strip_prefix("tool ").unwrap_or(other), &body).await {
                    Ok(result) => format!("0{result}\n"),
                    Err(error) => {
                        let status = if error.is_input() { REFUSED } else { FAILED };
                        format!("{status}{}\n", json!({"error": error.to_string()}))
                    }
                }
            }
        };
        client.write_all(answer.as_bytes()).await
    }

    async fn call_with(&self, name: &str, body: &[u8]) -> Result<Value, Error> {
        let arguments = match body.trim_ascii() {
            _ if body.len() > MOST_REQUEST_BYTES => Err(format!(
                "the arguments are longer than {} MiB; put large inputs in a file and give its path",
                MOST_REQUEST_BYTES >> 20
            )),
            [] => Ok(json!({})),
            text => serde_json::from_slice(text).map_err(|error| {
                format!("the arguments are not JSON: {error}. Give one object, in single quotes")
            }),
        };
        self.call(name, arguments.map_err(Error::Input)?).await
    }

    fn manual(&self) -> String {
        let mut text = String::from(USAGE);
        for Tool { name, description, input_schema, .. } in &self.tools {
            text += &format!("\n{name}\n  {}\n", description.as_deref().unwrap_or_default());
            let required = input_schema.get("required").and_then(Value::as_array);
            let arguments = input_schema.get("properties").and_then(Value::as_object);
            for (name, schema) in arguments.into_iter().flatten() {
                let is_required = required.is_some_and(|names| names.contains(&json!(name)));
                let need = if is_required { "" } else { " (optional)" };
                let meaning = schema["description"].as_str().unwrap_or_default();
                text += &format!("  - {name}{need}: {meaning}\n");
            }
        }
        text
    }
}
