use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn masker(secrets: &[&str]) -> Masker {
    Masker::new(secrets.iter().map(ToString::to_string))
}

#[test]
fn overlapping_and_nested_secrets_are_hidden_whole() {
    let masker = masker(&["abcdef", "defghi"]).with(["bcde".to_owned()]);
    assert_eq!(masker.mask("é abcdefghi, bcde."), "é ***, ***.");
}

#[test]
fn encoded_forms_are_hidden() {
    let masker = masker(&["p\"w <é>/1"]);
    for form in [r#"p\"w <é>/1"#, r#"p\"w \u003cé\u003e/1"#, "p%22w%20%3C%C3%A9%3E%2F1", "p%22w+%3C%C3%A9%3E%2F1"] {
        assert_eq!(masker.mask(&format!("x={form};")), "x=***;");
    }
    assert_eq!(masker.with(["hunter".to_owned()]).mask("Basic aHVudGVy"), "Basic ***");
}

#[test]
fn each_line_of_a_secret_is_hidden() {
    assert_eq!(masker(&["first line\r\n  second line\n"]).mask("a: second line; b: first line"), "a: ***; b: ***");
}

#[test]
fn a_short_secret_is_hidden_only_where_it_is_the_whole_text() {
    let masker = masker(&["123", "", "    "]);
    assert_eq!(["123", "port 1234", "", "a    b"].map(|text| masker.mask(text)), ["***", "port 1234", "", "a    b"]);
}

#[test]
fn control_characters_cannot_smuggle_a_secret_out() {
    let masker = masker(&["hunter2", "bell\x07ringer"]);
    let text = "hun\x1b[31mter\u{202e}2\r\tbell\x07ringer\x1b]0;title\x07\u{9b}\n";
    assert_eq!(masker.mask_printable(text), "***\t***\n");
    assert_eq!(format!("{masker:?}"), "Masker(2 secrets)");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn chunks_mask_as_the_whole_does(
        secrets in prop::collection::vec("[aé]{4,7}", 0..4),
        text in "[aé]{0,40}",
        size in 1..12usize,
    ) {
        let masker = Masker::new(secrets.clone());
        let mut stream = masker.stream();
        let mut streamed: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
        streamed.extend(stream.finish());
        let whole = masker.mask(&text);
        prop_assert!(secrets.iter().all(|secret| !whole.contains(secret)));
        prop_assert_eq!(streamed, whole.into_bytes());
    }
}
