use serde_json::{Value as Json, json};

use super::*;

fn masker() -> Masker {
    Masker::new(["HUNTER2-é".to_owned()])
}

fn message(text: &str, field: &str, value: Json) -> String {
    json!({"@level": "info", "@message": text, "@module": "terraform.ui", field: value}).to_string() + "\n"
}

/// The log and errors of some output, which are the same however it is cut into chunks.
fn render(output: &str) -> (String, Vec<String>) {
    let [whole, bytes, odd] = [usize::MAX, 1, 7].map(|size| {
        let mut renderer = Renderer::new(masker());
        let log: String = output.as_bytes().chunks(size).map(|chunk| renderer.stdout(chunk)).collect();
        (log + &renderer.finish(), renderer.errors().iter().map(ToString::to_string).collect())
    });
    assert!(whole == bytes && whole == odd);
    whole
}

fn bad_value() -> Json {
    json!({
        "severity": "error", "summary": "Invalid value", "detail": "Not HUNTER2-é.\n\nTry again.",
        "range": {"filename": "main.tf", "start": {"line": 3}},
        "snippet": {"code": "pw = \"UNKNOWN\"", "values": [{"traversal": "var.pw", "statement": "is \"UNKNOWN\""}]},
    })
}

#[test]
fn messages_and_text_are_masked_and_printable() {
    let output =
        message("a: (local-exec): \x1b[1mHUNTER2-é", "type", json!("provision_progress")) + "x HUNTER2-é\r\nend";
    assert_eq!(render(&output).0, "a: (local-exec): ***\nx ***\nend\n");
}

#[test]
fn a_diagnostic_has_its_place_but_no_source() {
    let (log, errors) = render(&message("Error: Invalid value", "diagnostic", bad_value()));
    assert_eq!(log, "Error: Invalid value\n  on main.tf:3\n  Not ***.\n\n  Try again.\n");
    assert_eq!(errors, ["main.tf:3: Invalid value: Not ***. Try again."]);

    let report = json!({"valid": false, "diagnostics": [bad_value()]}).to_string();
    assert_eq!(validation(report.as_bytes(), &masker()).unwrap()[0].to_log(), log);
    assert!(validation(b"Usage: terraform", &masker()).is_err());
}

#[test]
fn a_plain_diagnostic_has_no_source_either() {
    let lines = [
        "Error: Bad",
        "",
        "  on a.tfvars line 1:",
        "   1: pw = \"UNKNOWN\"",
        "    │ var.pw is \"UNKNOWN\"",
        "",
        "Why.",
    ];
    let framed = format!("╷\n{}╵\n", lines.map(|line| format!("\x1b[31m│\x1b[0m {line}\n")).concat());
    for output in [lines.join("\n"), framed] {
        let (log, errors) = render(&output);
        assert_eq!(log, "Error: Bad\n\n  on a.tfvars line 1:\n\nWhy.\n");
        assert_eq!(errors, ["a.tfvars:1: Bad: Why."]);
    }
}

#[test]
fn only_our_own_undeclared_variable_is_not_warned_of() {
    let warning = |file: &str| {
        let detail = format!("A value was found in file \"{file}\".");
        let diagnostic = json!({"severity": "warning", "summary": "Value for undeclared variable", "detail": detail});
        render(&message("Warning", "diagnostic", diagnostic))
    };
    assert_eq!(warning("plangate.tfvars.json").0, "");
    let (log, errors) = warning("my.auto.tfvars");
    assert!(log.starts_with("Warning: Value for undeclared variable\n") && errors.is_empty());
}

#[test]
fn sensitive_outputs_stay_hidden() {
    let outputs = json!({
        "copy": {"sensitive": false, "value": ["HUNTER2-é"]},
        "name": {"sensitive": false, "value": "shown"},
        "pw": {"sensitive": true, "value": "UNKNOWN"},
    });
    assert_eq!(
        render(&message("Outputs: 3", "outputs", outputs)).0,
        "Outputs: 3\n  copy = (sensitive value)\n  name = \"shown\"\n  pw = (sensitive value)\n"
    );
}

#[test]
fn a_printed_state_never_reaches_the_log() {
    let small = json!({"version": 4, "outputs": {"pw": {"value": "UNKNOWN"}}});
    let huge = json!({"version": 4, "outputs": "UNKNOWN".repeat(MAX_LINE_LEN / 6)});
    for state in [small, huge] {
        let dump = message("Emergency state dump", "state", state.clone());
        let unfinished = format!("{}\n", &dump[..dump.len() - 4]);
        for printed in [format!("{state}\n"), format!("{state:#}\n"), dump, unfinished] {
            let (log, _) = render(&format!("before\n{printed}after\n"));
            assert!(!log.contains("UNKNOWN") && log.starts_with("before\n") && log.ends_with("\nafter\n"));
        }
    }
}

#[test]
fn a_huge_line_is_cut_but_not_through_a_secret() {
    let (log, _) = render(&format!("{}HUNTER2-é and more\nnext\n", "x".repeat(MAX_LINE_LEN - 9)));
    assert!(log.ends_with("xx\n[line cut: it is longer than 256 KiB]\nnext\n"));
}

#[test]
fn the_two_streams_do_not_mix() {
    let mut renderer = Renderer::new(masker());
    let parts = [renderer.stdout(b"a HUNT"), renderer.stderr(b"warning\n"), renderer.stdout("ER2-é\n".as_bytes())];
    assert_eq!(parts, ["", "warning\n", "a ***\n"]);
}
