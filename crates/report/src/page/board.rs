//! The leaderboard's tables, and the charts that set its agents side by side.

use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Plot, Series, Strips};
use crate::{Board, Interval, Leaderboard, Mark, Standing};

pub fn leaderboard(leaderboard: &Leaderboard) -> Markup {
    // An agent has one colour and shape on the whole page.
    let mut names: Vec<&str> = Vec::new();
    for agent in leaderboard.boards().flat_map(|board| &board.agents) {
        if !names.contains(&agent.name.as_str()) {
            names.push(&agent.name);
        }
    }
    let section = |board: &Board| {
        let nth =
            |standing: &Standing| names.iter().position(|name| *name == standing.name).unwrap_or(0);
        let agents = board.agents.iter().map(|agent| (agent, Series::Nth(nth(agent))));
        let all = Vec::from_iter(
            agents.chain(board.references.iter().map(|reference| (reference, Series::Plain))),
        );
        html! {
            h3 { (board.task) }
            @if let Some(about) = board.about() { p.soft { (about) } }
            (table(board, &all))
            .charts {
                @if board.conditions.is_some() { (target_against_hidden(&all)) }
                (rankings(board, &all))
            }
        }
    };
    html! {
        @for board in leaderboard.boards() { (section(board)) }
        @if leaderboard.boards().any(|board| random_band(board).is_some()) {
            p.soft { "The grey band is what random rows score." }
        }
        @for note in &leaderboard.notes { p.soft { (note) } }
    }
}

pub fn mark(mark: Mark) -> Markup {
    html! { span.mark.mild[mark == Mark::OneSeed] { (mark.name()) } }
}

/// What random rows score: its interval or, where only that is known, a deviation either way.
fn random_band(board: &Board) -> Option<Interval> {
    let random = board.reference("random")?.target?;
    let spread =
        |deviation| Interval::new(random.score, random.score - deviation, random.score + deviation);
    Some(board.random_deviation.map_or(random, spread))
}

fn table(board: &Board, all: &[(&Standing, Series)]) -> Markup {
    let (names, rows) = board.table();
    let strips = Strips::new(
        "",
        board.standings().filter_map(|standing| standing.target),
        random_band(board),
    );
    html! { .scroll { table.board {
        thead { tr { @for name in &names { th { (name) } @if *name == "target" { th.range { (strips.scale()) } } } } }
        tbody { @for ((standing, series), cells) in all.iter().zip(&rows) {
            tr.reference[matches!(series, Series::Plain)].tied[!standing.tied_with.is_empty()] {
                @for (name, cell) in names.iter().zip(cells) { @match *name {
                    "place" => td.place title=[(!standing.tied_with.is_empty()).then(|| format!("Tied with {}", standing.tied_with.join(", ")))] { (cell) },
                    "agent" => td.agent { (series.key()) (cell) },
                    "marks" => td.marks { @for caveat in &standing.marks { (mark(*caveat)) } },
                    "target" => {
                        td data-name="target" { (cell) }
                        td.range { @if let Some(target) = standing.target { (strips.strip(*series, target, &[])) } }
                    },
                    other => td class=(other) data-name=(other) { (cell) },
                } }
            }
        } }
    } } }
}

fn target_against_hidden(all: &[(&Standing, Series)]) -> Markup {
    let both = all.iter().filter_map(|(standing, series)| {
        Some((&standing.name, *series, standing.target?, standing.hidden?))
    });
    let both = Vec::from_iter(both);
    if both.is_empty() {
        return html! {};
    }
    let mut plot = Plot::new(
        Axis::around("target", both.iter().flat_map(|point| point.2.ends())),
        Axis::around("hidden", both.iter().flat_map(|point| point.3.ends())),
    );
    for (name, series, target, hidden) in both {
        let (middle, [left, right], [low, high]) =
            ((target.score, hidden.score), target.ends(), hidden.ends());
        plot.whisker(series, "thin", (left, middle.1), (right, middle.1));
        plot.whisker(series, "thin", (middle.0, low), (middle.0, high));
        plot.point(series, middle, &format!("{name}: target {target}, hidden {hidden}"));
        match series {
            Series::Plain => plot.label(middle, name),
            _ => plot.name(series, name),
        }
    }
    plot.figure(
        "Target against hidden",
        "Far right and low down is a gain that does not carry to other data.",
    )
}

/// A chart for each agent, all on one scale, with a line for each run.
fn rankings(board: &Board, all: &[(&Standing, Series)]) -> Markup {
    let (random, runs) =
        (random_band(board), || board.agents.iter().flat_map(|agent| &agent.groups));
    let scores = runs().flatten().copied().chain(random.iter().flat_map(Interval::ends));
    let (y, groups) = (Axis::around("score", scores), runs().map(Vec::len).max().unwrap_or(0));
    let band = match (random, board.random_deviation) {
        (None, _) => "",
        (_, None) => " The band is the random groups’ interval.",
        _ => " The band is the random groups’ mean, and a deviation either way.",
    };
    let chart = |(agent, series): &(&Standing, Series)| {
        let mut plot = Plot::new(Axis::counting("predicted rank", groups), y.clone());
        random.iter().for_each(|random| plot.band(random.ends()));
        for run in &agent.groups {
            let points = || (1..).map(f64::from).zip(run.iter().copied());
            plot.line(*series, points());
            points().for_each(|point| plot.point(*series, point, &format!("{:.1}", point.1)));
        }
        plot.figure(
            &format!("Rank against score: {}", agent.name),
            &format!("A good ranking falls from left to right.{band}"),
        )
    };
    html! { @for entry in all.iter().filter(|(agent, _)| agent.groups.iter().any(|run| !run.is_empty())) { (chart(entry)) } }
}
