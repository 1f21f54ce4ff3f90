use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn rules(files: &[(&str, &str)]) -> Vec<Rule> {
    Repo::with(&[&[PREFIX], files].concat()).report().findings.iter().map(|finding| finding.rule).collect()
}

/// Locals of which each is `step` applied to the one before, written `@`.
fn chain(length: usize, first: &str, step: &str, name: &str) -> String {
    let link = |n: usize| format!("l{} = {}\n", n + 1, step.replace('@', &format!("local.l{n}")));
    let name = account("a", &name.replace('@', &format!("local.l{length}")));
    format!("locals {{\nl0 = {first}\n{}}}\n{name}", (0..length).map(link).collect::<String>())
}

#[test]
fn files_past_a_limit_are_unreadable() {
    let nested = "[".repeat(20_000) + &"]".repeat(20_000);
    for (path, text) in [
        ("plans/a.tf", "#".repeat((1 << 20) + 1)),
        ("plans/a.tf", account("a", &nested)),
        ("plans/a.tf.json", format!(r#"{{"locals": {{"a": {nested}}}}}"#)),
    ] {
        assert_eq!(rules(&[(path, &text)]), [Rule::UnreadableFile]);
    }
}

#[test]
fn values_that_grow_without_bound_end() {
    assert_eq!(rules(&[("plans/a.tf", &chain(80, "var.prefix", "\"${@}${@}\"", "@"))]), []);
    for text in [
        chain(3_000, "var.prefix", "@", "@"),
        chain(80, "[]", "[@, @]", "flatten(@)[0]"),
        chain(80, "[var.prefix]", "concat(@, @)", "@[0]"),
        chain(8, "range(100)", "[for a in @ : [for b in @ : [for c in @ : c]]]", "@[0]"),
    ] {
        let text = text + &account("b", "\"bare\"");
        assert_eq!(rules(&[("plans/a.tf", &text)]), [Rule::UnprovenName, Rule::UnprefixedName]);
    }
}

#[test]
fn a_module_that_calls_itself_ends() {
    assert_eq!(rules(&[("plans/a.tf", "module \"again\" { source = \"../plans\" }")]), [Rule::UnprovenName]);
}

#[test]
fn too_many_files_are_a_finding() {
    let names: Vec<_> = (0..10_001).map(|number| format!("plans/{number}.tf")).collect();
    assert_eq!(rules(&names.iter().map(|name| (name.as_str(), "")).collect::<Vec<_>>()), [Rule::UnreadableFile]);
}

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

pub fn expression() -> impl Strategy<Value = String> {
    use proptest::sample::select;
    const LEAVES: &[&str] =
        &["var.prefix", "var.x", "null", "-1", "0", "1e30", "\"\"", "\"é-%s\"", "\"/[/\"", "[]", "{}"];
    const FORMS: &[&str] = &[
        "[@, @]",
        "{ (@) = @ }",
        "(@ ? @ : @)",
        "\"${@}${@}\"",
        "(@)[@]",
        "(@)[*].a",
        "(@ % @)",
        "format(@, @)",
        "[for k, v in @ : v if @]",
        "{ for v in @ : v => @... }",
        "substr(@, @, @)",
        "replace(@, @, @)",
        "split(@, @)",
        "join(@, @)",
        "element(@, @)",
        "slice(@, @, @)",
        "formatlist(@, @, @)",
        "merge((@)...)",
        "flatten(@)",
        "setproduct(@, @)",
        "range(@, @)",
        "zipmap(@, @)",
        "try(@, @)",
        "trim(@, @)",
        "distinct(@)",
        "lookup(@, @, @)",
    ];
    select(LEAVES).prop_map(String::from).prop_recursive(4, 32, 3, |inner| {
        (select(FORMS), proptest::collection::vec(inner, 3))
            .prop_map(|(form, parts)| parts.iter().fold(form.to_owned(), |form, part| form.replacen('@', part, 1)))
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_tail_spoils_a_leading_prefix(tail in expression()) {
        let text = "variable \"x\" { default = [1] }\n".to_owned() + &account("a", &format!("\"${{var.prefix}}${{{tail}}}\""));
        let found = rules(&[("plans/a.tf", &text)]);
        prop_assert!(found.iter().all(|rule| *rule == Rule::UnprovenName), "{found:?}");
    }

    #[test]
    fn any_text_gets_a_report(text in "(a = |<<E|E|é|for |/\\*|\\$\\{|\r\n|[-\"#\\\\{}\\[\\]()\n ]){0,24}") {
        prop_assert!(rules(&[("plans/a.tf", &text)]).iter().all(|rule| *rule == Rule::UnreadableFile));
    }
}
