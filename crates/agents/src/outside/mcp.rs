//! The tools over the Model Context Protocol, in every revision that `rmcp` knows.

use std::io;
use std::sync::Arc;

use datapalate_records::trajectory::Definition;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::dispatcher::{Dispatcher, MOST_REQUEST_BYTES};
use super::socket::Stream;

const CHUNK_BYTES: usize = 8 << 10;

pub fn describe(tool: Definition) -> Tool {
    Tool::new(tool.name, tool.description, tool.parameters.as_object().cloned().unwrap_or_default())
}

pub async fn serve(dispatcher: Arc<Dispatcher>, client: BufReader<Stream>) -> io::Result<()> {
    let (ours, theirs) = tokio::io::duplex(CHUNK_BYTES);
    let (read, write) = tokio::io::split(theirs);
    let transport = AsyncRwTransport::new(read, write).with_max_line_length(MOST_REQUEST_BYTES);
    tokio::spawn(async { Server(dispatcher).serve(transport).await.ok()?.waiting().await.ok() });
    relay(client, ours).await
}

/// Takes no request while an answer waits to be read. `rmcp` alone would queue answers without end.
async fn relay(mut client: BufReader<Stream>, server: DuplexStream) -> io::Result<()> {
    let (mut answers, mut requests) = tokio::io::split(server);
    let (mut answer, mut request) = ([0; CHUNK_BYTES], [0; CHUNK_BYTES]);
    let (mut unsent, mut is_open) = (Vec::new(), true);
    loop {
        tokio::select! {
            biased;
            count = answers.read(&mut answer) => match count? {
                0 => return Ok(()),
                count => client.write_all(&answer[..count]).await?,
            },
            count = requests.write(&unsent), if !unsent.is_empty() => {
                unsent.drain(..count?);
            }
            count = client.read(&mut request), if is_open && unsent.is_empty() => {
                unsent.extend(&request[..count?]);
                is_open = !unsent.is_empty();
                if !is_open {
                    requests.shutdown().await?;
                }
            }
        }
    }
}

struct Server(Arc<Dispatcher>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        config.instructions = self.0.instructions.clone();
        config.with_server_info(Implementation::new("datapalate", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.tools.clone()))
    }

    /// A refusal is a result and not an error of the protocol, so that the model gets to read it.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = self.0.call(&request.name, request.arguments.unwrap_or_default().into()).await;
        let refusal =
            |error| CallToolResult::structured_error(json!({"error": format!("{error}")}));
        Ok(result.map_or_else(refusal, CallToolResult::structured).into())
    }
}
