//! Runs a chat template as transformers does.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{AutoEscape, Environment, ErrorKind, Value};

use crate::Error;
use crate::files::ModelFiles;
use crate::literal::Format;

const DEFAULT: &str = "chat template";
const TOOL_USE: &str = "tool template";
/// Instructions per rendering: far above any real need, and a few seconds' worth.
const FUEL: u64 = 200_000_000;

pub struct Template(Environment<'static>);

pub struct Request<'a> {
    pub messages: Vec<Value>,
    /// A list, or none.
    pub tools: &'a Value,
    pub generation_prompt: bool,
    /// `enable_thinking`, if it is given.
    pub thinking: Option<bool>,
}

impl Template {
    pub fn new(files: &ModelFiles) -> Result<Self, Error> {
        Self::compile(files).map_err(|error| Error::UnusableTemplate(error.to_string()))
    }

    fn compile(files: &ModelFiles) -> Result<Self, minijinja::Error> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_auto_escape_callback(|_| AutoEscape::None);
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", tojson);
        jinja.add_function("raise_exception", |message: String| Err::<Value, _>(invalid(message)));
        jinja.add_function("strftime_now", strftime_now);
        for (name, token) in &files.named_tokens {
            jinja.add_global(name.clone(), token.clone());
        }
        jinja.add_template_owned(DEFAULT, as_jinja_reads(&files.template))?;
        if let Some(source) = &files.tool_template {
            jinja.add_template_owned(TOOL_USE, as_jinja_reads(source))?;
        }
        Ok(Self(jinja))
    }

    pub fn render(&self, request: Request) -> Result<String, Error> {
        let for_tools = self.0.get_template(TOOL_USE).ok().filter(|_| !request.tools.is_none());
        let mut variables = vec![
            ("messages", Value::from(request.messages)),
            ("tools", request.tools.clone()),
            ("documents", Value::from(())),
            ("add_generation_prompt", request.generation_prompt.into()),
        ];
        variables.extend(request.thinking.map(|is_on| ("enable_thinking", is_on.into())));
        for_tools
            .map_or_else(|| self.0.get_template(DEFAULT), Ok)
            .and_then(|template| template.render(Value::from_pairs(variables)))
            .map_err(|error| Error::Refused(error.to_string()))
    }
}

/// Jinja reads every line end as `\n`. The `generation` block is an addition of transformers that
/// marks the assistant's text and prints it unchanged.
fn as_jinja_reads(source: &str) -> String {
    let rename = |tag: &str| {
        let name = tag.split_once("%}").map(|(inside, _)| inside.trim_matches([' ', '-', '+']));
        match name {
            Some("generation") => tag.replacen("generation", "if true", 1),
            Some("endgeneration") => tag.replacen("endgeneration", "endif", 1),
            _ => tag.to_owned(),
        }
    };
    source.replace("\r\n", "\n").split("{%").map(rename).collect::<Vec<_>>().join("{%")
}

/// Python's `json.dumps`, where the built-in filter would escape HTML and leave out spaces.
fn tojson(value: Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let mut value = serde_json::to_value(value).map_err(|error| invalid(error.to_string()))?;
    let ascii = options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false);
    let mut format = Format { ascii, ..Format::default() };
    if let Some(width) = options.get::<Option<u8>>("indent")? {
        (format.indent, format.comma) = (Some(" ".repeat(width.into())), ",".into());
    }
    if let Some(Serde(separators)) = options.get::<Option<Serde<(String, String)>>>("separators")? {
        (format.comma, format.colon) = separators;
    }
    if options.get::<Option<bool>>("sort_keys")?.unwrap_or(false) {
        value.sort_all_objects();
    }
    options.assert_all_used()?;
    Ok(format.write(&value))
}

/// Always noon on 15 January 2025, so that tokens never depend on the day.
fn strftime_now(format: &str) -> Result<String, minijinja::Error> {
    let noon = jiff::civil::datetime(2025, 1, 15, 12, 0, 0, 0);
    jiff::fmt::strtime::format(format, noon).map_err(|error| invalid(error.to_string()))
}

fn invalid(message: String) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message)
}
