//! Turns a Dockerfile into a shell script, where the host's programs can stand in for its image.

use std::path::PathBuf;

use parse_dockerfile::{Command, Flag, Instruction, RunInstruction, Source, UnescapedString};

/// Where the script finds the Dockerfile's own folder.
pub const CONTEXT: &str = "environment";
/// Images that hold nothing but common programs.
const PLAIN_IMAGES: [&str; 7] =
    ["alpine", "bash", "buildpack-deps", "debian", "node", "python", "ubuntu"];

/// The script is one argument, and the kernel takes 128 KiB.
const MOST_SCRIPT_BYTES: usize = 100_000;

/// Like `COPY`: the last word is where to, and a folder gives its contents.
const COPY: &str = r#"copy() {
    local to=${!#} from
    for from in "${@:1:$#-1}"; do
        if [ -d "$from" ]; then mkdir -p "$to" && cp -a "$from/." "$to"
        else mkdir -p "$(dirname "${to}x")" && cp -a "$from" "$to"; fi || return
    done
}
"#;

#[derive(Clone, Debug)]
pub struct Build {
    /// Makes the files, and ends early if a step fails.
    pub steps: String,
    /// Sets the variables, which the steps do too.
    pub exports: String,
    pub workdir: PathBuf,
    pub copies: bool,
    /// What is given each `RUN`'s line.
    shell: String,
}

impl Default for Build {
    fn default() -> Self {
        let workdir = datapalate_sandbox::WORKSPACE.into();
        let shell = "sh -c".into();
        Self { steps: String::new(), exports: String::new(), workdir, copies: false, shell }
    }
}

pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// With its variables expanded, as Docker does.
fn expanded(word: &str) -> String {
    format!("\"{}\"", word.trim_matches('"').replace('"', "\\\"").replace('`', "\\`"))
}

fn command_line(words: &[UnescapedString]) -> String {
    Vec::from_iter(words.iter().map(|word| quoted(&word.value))).join(" ")
}

/// The parser knows `RUN <<END` alone, so `RUN cat <<END` and the like are wrapped in one of those.
fn with_plain_heredocs(dockerfile: &str) -> String {
    let (mut lines, mut text) = (dockerfile.lines(), String::new());
    while let Some(line) = lines.next() {
        let command = line.trim_start().strip_prefix("RUN ").unwrap_or_default().trim();
        let (before, after) = command.split_once("<<").unwrap_or_default();
        let after = after.trim_start_matches(['-', ' ', '\'', '"']);
        let end =
            after.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let is_plain = before.is_empty() && !after.contains(' ');
        if is_plain || !end.starts_with(char::is_alphabetic) {
            text += &format!("{line}\n");
            continue;
        }
        let body =
            lines.by_ref().take_while(|line| line.trim() != end).map(|line| format!("{line}\n"));
        let body = String::from_iter(body);
        text += &format!("RUN <<END_{end}\n{command}\n{body}{end}\nEND_{end}\n");
    }
    text
}

pub fn refuse_image(image: &str) -> Result<(), String> {
    let name = image.trim_start_matches("docker.io/").trim_start_matches("library/");
    match PLAIN_IMAGES.contains(&name.split([':', '@']).next().unwrap_or_default()) {
        true => Ok(()),
        false => Err(format!("it needs the container image {image:.100}")),
    }
}

impl Build {
    pub fn of(dockerfile: &str) -> Result<Self, String> {
        let dockerfile = with_plain_heredocs(dockerfile);
        let parsed = parse_dockerfile::parse(&dockerfile)
            .map_err(|cause| format!("its Dockerfile cannot be read: {cause}"))?;
        if parsed.stages().len() > 1 {
            return Err("it needs a container image, built in several stages".into());
        }
        let mut build = Self::default();
        for instruction in &parsed.instructions {
            match instruction {
                Instruction::From(from) => refuse_image(&from.image.value)?,
                Instruction::Workdir(workdir) => {
                    build.enter(workdir.arguments.value.trim_matches('"'))
                }
                Instruction::Env(env) => build.export(&env.arguments.value),
                Instruction::Arg(arg) => build.export(&arg.arguments.value),
                Instruction::Shell(shell) => build.shell = command_line(&shell.arguments),
                Instruction::Run(run) => build.run(run),
                Instruction::Copy(copy) => build.copy(&copy.options, &copy.src, &copy.dest)?,
                Instruction::Add(add) => build.copy(&add.options, &add.src, &add.dest)?,
                Instruction::Entrypoint(_) => {
                    return Err("it needs a container, to run its ENTRYPOINT".into());
                }
                // The rest describe the image, and leave its files alone.
                _ => {}
            }
        }
        if build.steps.len() > MOST_SCRIPT_BYTES {
            return Err("its Dockerfile has over 100 kB of commands; move data into files".into());
        }
        Ok(build)
    }

    fn step(&mut self, script: &str) {
        self.steps += &format!("{script} || exit\n");
    }

    pub fn enter(&mut self, folder: &str) {
        self.workdir.push(folder);
        let folder = expanded(&self.workdir.to_string_lossy());
        self.step(&format!("{{ [ -d {folder} ] || mkdir -p {folder}; }} && cd {folder}"));
    }

    /// Takes `A=b C=d`, or the older `A b`.
    pub fn export(&mut self, text: &str) {
        let line = match text.split_once(['=', ' ', '\t']) {
            Some((name, _)) if text[name.len()..].starts_with('=') => format!("export {text}\n"),
            Some((name, value)) => format!("export {name}={}\n", expanded(value.trim())),
            None => return,
        };
        self.steps += &line;
        self.exports += &line;
    }

    fn run(&mut self, RunInstruction { arguments, here_docs, .. }: &RunInstruction) {
        let script = match (here_docs.first(), arguments) {
            (Some(document), _) => document.value.to_string(),
            (None, Command::Shell(line)) => {
                let lines = line.value.lines().filter(|line| !line.trim().starts_with('#'));
                Vec::from_iter(lines).join("\n").replace("\\\n", "")
            }
            (None, Command::Exec(words)) => command_line(&words.value),
            _ => "false".into(),
        };
        self.step(&format!("{} {} </dev/null", self.shell, quoted(&script)));
    }

    fn copy(
        &mut self,
        flags: &[Flag],
        from: &[Source],
        to: &UnescapedString,
    ) -> Result<(), String> {
        let flag = |name| flags.iter().find(|flag| flag.name.value == name)?.value.as_ref();
        if let Some(image) = flag("from") {
            return Err(format!("it needs the container image {:.100}", image.value));
        }
        if !std::mem::replace(&mut self.copies, true) {
            self.steps += COPY;
        }
        let to = expanded(&to.value);
        for source in from {
            match source {
                Source::Path(path) if path.value.contains("://") => {
                    return Err(format!("it needs the network, for {:.100}", path.value));
                }
                Source::Path(path) => {
                    let pattern = Vec::from_iter(path.value.split('*').map(expanded)).join("*");
                    self.step(&format!("copy /{CONTEXT}/{pattern} {to}"));
                }
                Source::HereDoc(document) => {
                    let text = quoted(&document.value);
                    self.step(&format!("mkdir -p \"$(dirname {to})\" && printf %s {text} > {to}"));
                }
                _ => return Err("its Dockerfile copies in a way that needs Docker".into()),
            }
        }
        if let Some(mode) = flag("chmod") {
            self.step(&format!("chmod -R {} {to}", quoted(&mode.value)));
        }
        Ok(())
    }
}
