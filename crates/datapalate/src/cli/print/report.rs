//! How the result of `report` reads.

use crate::commands::Reported;

use crate::cli::text::Text;

pub fn describe(Reported { leaderboard, findings }: &Reported) -> Text {
    let mut text = Text::default();
    for board in leaderboard.boards() {
        let (names, rows) = board.table();
        text.line(format!(
            "{}{}",
            board.task,
            board.about().map(|about| format!(". {about}")).unwrap_or_default()
        ));
        text.table(names, rows);
    }
    leaderboard.notes.iter().for_each(|note| _ = text.line(note));
    if !findings.is_empty() {
        text.gap().line(format!("`runs show` prints {}.", findings.join(", ")));
    }
    text
}
