//! SARIF 2.1.0, as code scanners read it.

use serde_json::{Value, json};
use strum::VariantArray;
use url::Url;

use crate::domain::names::{Excused, Finding, Report, Rule};

pub fn sarif(report: &Report) -> Value {
    let rule = |rule: &Rule| json!({ "id": rule, "shortDescription": { "text": rule.summary() }, "defaultConfiguration": { "level": rule.severity() } });
    let rules: Vec<_> = Rule::VARIANTS.iter().map(rule).collect();
    let results: Vec<_> = report.findings.iter().map(result).chain(report.excused.iter().map(suppressed)).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "plangate", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    })
}

fn result(finding: &Finding) -> Value {
    let mut uri = Url::parse("file:///").expect("a valid URL");
    uri.path_segments_mut().expect("a URL with a path").clear().extend(finding.file.split('/'));
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": { "text": format!("{}\n{}", finding.message, finding.help).trim_end() },
        "locations": [{
            "physicalLocation": {
                "artifactLocation": { "uri": &uri.path()[1..], "uriBaseId": "%SRCROOT%" },
                "region": { "startLine": finding.line, "startColumn": finding.column },
            },
            "logicalLocations": [{ "fullyQualifiedName": finding.address }],
        }],
    })
}

fn suppressed(excused: &Excused) -> Value {
    let mut result = result(&excused.finding);
    result["suppressions"] = match &excused.waiver {
        Some(waiver) => json!([{ "kind": "inSource", "justification": waiver.reason }]),
        None => json!([{ "kind": "external" }]),
    };
    result
}
