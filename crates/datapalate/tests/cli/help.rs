//! `--help`, completions and colour.

use crate::place::{Place, Ran};

/// Every command at or below this one, with its help.
fn helps(place: &Place, command: &str) -> Vec<(String, String)> {
    let help = place.text(&format!("{command} --help"));
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let mut all =
        Vec::from_iter(names.flat_map(|name| helps(place, format!("{command} {name}").trim())));
    all.push((command.into(), help));
    all
}

#[test]
fn every_command_has_an_example_whose_flags_exist_and_is_completed_by_bash() {
    let place = Place::new();
    let (all, script) = (helps(&place, ""), place.text("completions bash"));
    assert!(all.len() > 20);
    for (command, help) in &all {
        let (flags, examples) =
            help.split_once("\nExample").unwrap_or_else(|| panic!("{command} has none"));
        assert!(examples.contains(&format!("datapalate {command}")), "{command}");
        let mut used = examples.split_whitespace().filter(|word| word.starts_with("--"));
        assert!(command.is_empty() || used.all(|flag| flags.contains(flag)), "{command}");
    }
    let press_tab = "COMP_WORDS=(datapalate compare --eq); COMP_CWORD=2; _datapalate datapalate --eq compare; echo $COMPREPLY";
    place.write("tab.sh", format!("{script}\n{press_tab}"));
    assert_eq!(
        Ran::of(std::process::Command::new("bash").arg(place.path("tab.sh"))).stdout,
        "--equal-tokens\n"
    );
}

#[test]
fn nothing_is_coloured_off_a_terminal_or_with_no_color() {
    let place = Place::with_animal_pool("--rows-per-dataset 8");
    let Ran { stdout, stderr, .. } = place.run("run task --agent random").ending_with(0);
    assert!(stderr.contains("% ") && !(stdout + &stderr).contains(['\u{1b}', '\r']));

    // `script` gives the command a terminal.
    let on_terminal = |no_color: &str| {
        let mut command = std::process::Command::new("script");
        command.args(["-qc", concat!(env!("CARGO_BIN_EXE_datapalate"), " --help"), "/dev/null"]);
        Ran::of(command.env("TERM", "xterm").env("NO_COLOR", no_color)).stdout
    };
    assert!(on_terminal("").contains('\u{1b}') && !on_terminal("1").contains('\u{1b}'));
}
