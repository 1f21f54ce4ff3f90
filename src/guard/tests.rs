use std::fs;

use super::address::{allows_module, allows_provider};
use super::allow::Inspection;
use super::grants;
use crate::config::Settings;
use crate::config::guard::{Allow, SandboxMode};
use crate::domain::stack::Flavor;

/// The refusal of a pull request with these files, or nothing.
fn refusal(files: &[(&str, &str)]) -> String {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("tree");
    for (name, text) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
    let inspection =
        Inspection { allow: Allow::default(), is_pull: true, flavor: Flavor::OpenTofu, root, dir: ".".into() };
    inspection.before_init().err().map(|error| format!("{error:#}")).unwrap_or_default()
}

#[test]
fn every_way_to_name_a_provider_a_module_or_a_program_is_seen() {
    let required = "terraform {\n required_providers {\n azurerm = { source = \"acme/x\" }\n }\n}";
    let required_in_json = r#"{"terraform": [{"required_providers": {"x": {"source": "acme/x"}}}]}"#;
    for (name, text, expected) in [
        ("main.tf", required, "main.tf:3: the provider \"acme/x\""),
        ("a_override.tofu", required, "repo.allow.providers"),
        ("main.tf.json", required_in_json, "repo.allow.providers"),
        (".terraform.lock.hcl", "provider \"example.org/hashicorp/x\" {}", "repo.allow.providers"),
        ("terraform.d/plugins/x", "", "could stand in for any provider"),
        ("main.tf", "module \"m\" { source = \"https://example.org/m.zip\" }", "repo.allow.modules"),
        ("main.tofu", "module \"m\" { source = var.where }", "not a plain string"),
        ("main.tf", "module \"m\" { source = \"../\" }", "leads outside"),
        ("main.tf", "check \"c\" {\n data \"external\" \"e\" {}\n}", "repo.allow.external"),
        ("main.tf.json", r#"{"check": {"c": {"data": {"external": {"e": {}}}}}}"#, "repo.allow.external"),
        ("main.tofu", "terraform {\n encryption {\n key_provider \"external\" \"k\" {}\n }\n}", "repo.allow.external"),
        ("main.tf", "resource {{", "cannot be checked"),
    ] {
        let refusal = refusal(&[(name, text)]);
        assert!(refusal.contains(expected), "{text}: {refusal:?}");
    }
}

#[test]
fn local_modules_are_followed_to_any_depth_and_once() {
    let call = |source| format!("module \"m\" {{ source = \"{source}\" }}\nresource \"terraform_data\" \"t\" {{}}");
    let (root, a) = (call("./a"), call("../b"));
    let with = |b: &str| refusal(&[("main.tf", &root), ("a/main.tf", &a), ("b/main.tf", b)]);
    assert_eq!(with(&root.replace("./a", "../a")), "");
    assert!(with("data \"external\" \"e\" {}").contains("b/main.tf:1"));
}

#[test]
fn addresses_match_in_any_spelling() {
    let providers = Allow::default().providers;
    for source in ["azurerm", "Azure/azapi", "registry.opentofu.org/hashicorp/random", "terraform.io/builtin/terraform"]
    {
        assert!(allows_provider(&providers, source), "{source}");
    }
    for source in ["hashicorp-x/azurerm", "hashicorp/a/b", "example.org/hashicorp/azurerm"] {
        assert!(!allows_provider(&providers, source), "{source}");
    }
    let modules = ["Azure/*", "github.com/acme/*", "git@example.org:acme/net"].map(String::from);
    for (source, allowed) in [
        ("Azure/naming/azurerm//modules/x", true),
        ("registry.terraform.io/Azure/naming/azurerm", true),
        ("git::https://github.com/acme/net.git?ref=v1", true),
        ("git::ssh://git@example.org/acme/net.git", true),
        ("other/naming/azurerm", false),
        ("git::https://github.com/acme/%2E%2E/other/net", false),
        ("git::https://github.com.example.org/acme/net", false),
    ] {
        assert_eq!(allows_module(&modules, source), allowed, "{source}");
    }
}

#[test]
fn a_kernel_that_falls_short_is_reported_and_refused_if_the_sandbox_is_required() {
    let review = |sandbox, gap| grants::review(&Settings { sandbox, ..Settings::default() }, gap);
    assert!(review(SandboxMode::Auto, Some("no Landlock")).unwrap().unwrap().contains("no Landlock"));
    assert!(review(SandboxMode::Required, Some("no Landlock")).unwrap_err().to_string().contains("required"));
    assert_eq!(review(SandboxMode::Required, None).unwrap(), None);
    assert_eq!(review(SandboxMode::Off, Some("no Landlock")).unwrap(), None);
}
