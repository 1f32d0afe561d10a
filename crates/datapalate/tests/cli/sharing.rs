//! What is made to be passed on holds no item, secret or path unless that is asked for.

use crate::place::{Place, animals, answering};

const KEY: &str = "not-of-a-known-shape";

fn with_items() -> (Place, Vec<String>) {
    let place = Place::new();
    let question = |n: usize| {
        format!(
            "Which sound does the animal with the tag {:.12} make?",
            datapalate_tasks::sha256(n.to_string())
        )
    };
    let rows = |numbers: std::ops::Range<usize>| {
        numbers.map(|n| serde_json::json!({"prompt": question(n), "completion": "meow"}))
    };
    place.write_rows("eval.jsonl", rows(0..40));
    place.write_rows("hidden.jsonl", rows(40..50));
    place.write_rows("pool.jsonl", rows(100..220));
    place.json(
        "init task --kind chat --pool pool.jsonl --eval eval.jsonl --hidden hidden.jsonl --model model \
         --full --lr 0.02 --rows-per-dataset 20",
    );
    (place, (0..50).map(question).collect())
}

#[test]
fn pages_boards_and_json_hold_no_item_key_or_path_unless_asked() {
    let (place, items) = with_items();
    let root = place.path("").display().to_string();
    // It reads the items, prints them, and hands them in.
    let agent = place.write_script(
        "agent",
        &format!(
            r#"head -n 10 {root}task/target.jsonl {root}task/hidden.jsonl -q | tee d.jsonl
            datapalate tool train_and_eval '{{"dataset_path": "d.jsonl"}}'; echo "Done in {root}task.""#
        ),
    );
    let run = format!("run task --no-sandbox --agent 'cmd:{agent} --api-key {KEY}'");
    let mut result = place.json(&run);
    assert!(
        result["runs"][0]["leakage"]["exact"] == 20
            && result["runs"][0]["agent"] == "cmd:[local path]/agent --api-key [redacted]"
    );
    let page = std::fs::read_to_string(result["report"].take().as_str().unwrap()).unwrap();
    place.json(&format!("{run} --protocol rank"));

    let mut shared = vec![page, place.read("store/scores/study-2/scores.csv")];
    for ending in ["html", "md", "csv", "json"] {
        place.text(&format!("report --out shared.{ending}"));
        shared.push(place.read(&format!("shared.{ending}")));
    }
    for text in &shared {
        assert!(items.iter().all(|item| !text.contains(item)), "{text}");
    }
    assert!(shared[0].contains("Done in [local path]/task"));
    shared.push(result.to_string());
    shared.extend(
        ["runs list", "runs show run-1", "report"].map(|line| place.json(line).to_string()),
    );
    for text in &shared {
        assert!(!text.contains(&root) && !text.contains(KEY), "{text}");
    }

    place.text("report --out whole.html --show-items --show-paths");
    let whole = place.read("whole.html");
    assert!(items[40..].iter().all(|item| whole.contains(item)) && whole.contains("gold answer"));
    assert!(whole.contains(&agent) && !whole.contains(KEY));
}

#[test]
fn the_owners_page_from_compare_keeps_its_items_and_a_report_of_it_does_not() {
    let place = Place::with_animals("");
    place.write_rows("good.jsonl", animals(100..300));
    place.write_rows("bad.jsonl", answering("moo", animals(100..200)));
    let result = place.json("compare task good.jsonl bad.jsonl --seeds 1");
    let item = format!(">{}<", result["pairs"][0]["flipped"][0]["request"].as_str().unwrap());
    place.text("report comparison-1 --out shared.html");
    assert!(place.read("store/reports/comparison-1.html").contains(&item));
    assert!(
        !place.read("shared.html").contains(&item)
            && !place.read("shared.html").contains("gold answer")
    );
}
