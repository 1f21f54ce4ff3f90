use super::*;
use crate::generate::read;

const DEFINITIONS: &str = r#"
kind: ComponentDefinition
metadata: { name: group }
spec:
  schematic:
    terraform:
      providerRef: { name: azure }
      configuration: |
        provider "azurerm" {
          features {}
        }
        variable "name" {}
        variable "rules" { default = [] }
        output "KEY" {
          value     = "é"
          sensitive = true
        }
---
kind: ComponentDefinition
metadata: { name: subnet }
spec:
  schematic:
    terraform: { type: remote, configuration: "https://example.org/modules.git?ref=v1", path: azure/subnet }
---
kind: ComponentDefinition
metadata: { name: webservice }
spec: { schematic: { cue: { template: "" } } }
"#;

/// The notice, and the generated files one after another.
fn rendered(spec: &str) -> Result<(Option<String>, [String; 3])> {
    let dir = tempfile::tempdir()?;
    write(&dir.path().join("definitions/all.yaml"), format!("\u{feff}{}", DEFINITIONS.replace('\n', "\r\n")))?;
    write(&dir.path().join("app.yml"), format!("kind: Application\nspec: {{ {spec} }}"))?;
    let notice = render(&Request { root: dir.path(), dir: ".", flavor: Flavor::Terraform, variable: "prefix" })?;
    let files = [CALLS, PROVIDERS, "oam-modules/group/main.tf"];
    Ok((notice, files.map(|name| read(dir.path(), name).unwrap_or_default())))
}

#[test]
fn components_become_module_calls_and_the_rest_is_named() {
    let (notice, [calls, providers, module]) = rendered(
        r#"policies: [{ type: topology }], components: [
          { name: a, type: group, traits: [{ type: scaler }], dependsOn: [b],
            properties: { name: "${var.prefix}-${x}%{y}", rules: [{}], writeConnectionSecretToRef: { name: s } },
            inputs: [{ from: id, parameterKey: "properties.rules[0].subnet" }], outputs: [{ name: key, valueFrom: KEY }] },
          { name: b, type: subnet, outputs: [{ name: id, valueFrom: 'output.status.apply.outputs["ID"].value' }] }]"#,
    )
    .unwrap();
    let calls: Value = serde_json::from_str(&calls).unwrap();
    let a = json!({
        "name": "${var.prefix}-$${x}%%{y}", "rules": [{ "subnet": "${module.b.ID}" }],
        "source": "./oam-modules/group", "depends_on": ["module.b"],
    });
    let b = json!({ "source": "git::https://example.org/modules.git//azure/subnet?ref=v1" });
    assert_eq!(calls["module"], json!({ "a": a, "b": b }));
    assert_eq!(calls["output"]["key"], json!({ "value": "${module.a.KEY}", "sensitive": true }));
    assert_eq!(providers, "provider \"azurerm\" {\n  features {}\n}\n");
    assert!(module.starts_with("\n\n\nvariable"), "{module}");
    let expected = "These have no meaning here, and were left out: the application's policies (topology); \
                    traits (scaler) of \"a\"; writeConnectionSecretToRef of \"a\"; providerRef of \"a\".";
    assert_eq!(notice.unwrap(), expected);
}

#[test]
fn a_mistake_says_what_is_wrong() {
    for (components, expected) in [
        ("{ name: a, type: queue }", "add that ComponentDefinition"),
        ("{ name: a, type: webservice }", "whose schematic is not Terraform"),
        ("{ name: a }", "app.yml: \"\": missing field `type`"),
        ("{ name: a, type: [", "cannot read app.yml"),
        ("{ name: ../a, type: group }", "must begin with a letter"),
        ("{ name: a, type: group }, { name: a, type: group }", "used twice"),
        ("{ name: a, type: group, dependsOn: [b] }", "\"b\", which is no component"),
        ("{ name: a, type: group, properties: { nmae: x } }", "has no variable \"nmae\""),
        ("{ name: a, type: subnet, properties: { count: 2 } }", "has no variable \"count\""),
        ("{ name: a, type: subnet, properties: { prefix: x } }", "the environment sets \"prefix\""),
        ("{ name: a, type: group, inputs: [{ from: x, parameterKey: name }] }", "no component has the output \"x\""),
        ("{ name: a, type: group, inputs: [{ from: x, parameterKey: '' }] }", "have no place for"),
        ("{ name: a, type: group, outputs: [{ name: x, valueFrom: ID }] }", "has no output \"ID\""),
        ("{ name: a, type: group, outputs: [{ name: x, valueFrom: context.name }] }", "has no meaning here"),
    ] {
        let error = format!("{:#}", rendered(&format!("components: [{components}]")).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}
