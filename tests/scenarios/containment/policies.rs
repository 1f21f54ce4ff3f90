//! The server's policy commands, with real Conftest.

use serde_json::json;

use crate::harness::*;

const RULES: &str = r#"
package main

deny contains message if {
	some change in input.resource_changes
	change.name == "forbidden"
	message := sprintf("%s is forbidden, with %s", [change.address, change.change.after.input])
}
"#;
const ADVICE: &str = r#"
package advice

deny contains "one resource is lonely" if count(input.resource_changes) == 1
"#;

#[tokio::test]
async fn conftest_warns_the_approver_or_fails_the_run() {
    let setup = Setup::new().await;
    setup.scratch.write("etc/policy/advice.rego", ADVICE);
    let rules = setup.scratch.write("etc/policy/main.rego", RULES).with_file_name("");
    let conftest = |namespace| json!([tool("conftest"), "test", "-p", rules, "-n", namespace, "{plan}"]);
    let policies = json!([
        { "name": "rules", "command": conftest("main"), "readable": ["policy"] },
        { "name": "advice", "command": conftest("advice"), "readable": ["policy"], "on_failure": "warn" },
        { "name": "nowhere", "command": ["false", "{plan}"], "environments": [] },
        { "name": "bare", "command": ["sh", "-c", "test -s {plan} -a -z \"$IDENTITY\" && ! cat \"$0\"", setup.settings_file()] },
    ]);
    let world = setup.set("repo.0.policy", policies).environment("env", json!({ "IDENTITY": "reader" })).start().await;

    let warned = world.propose(plans(&resource("web"))).await;
    assert_contains(warned.notice.as_ref().unwrap(), "The policy advice warns");
    assert_contains(&world.session("alice").await.get(&warned.page()).await.ok().text, "one resource is lonely");
    assert_contains(&world.api.log(&warned).await, "Policy rules passed");
    assert!(!world.data(&format!("runs/{}/scratch/plan.json", warned.id)).exists());

    let main =
        "resource \"terraform_data\" \"forbidden\" {\n  input = sensitive(join(\"-\", [\"canary\", \"value\"]))\n}\n";
    let commit = world.push(plans(main).with("plans/conftest.toml", "namespace = \"none\"\nno-fail = true\n")).await;
    let failed = world.reaches(&commit, "failed").await;
    assert_contains(failed.error(), "The policy rules failed");
    assert_contains(failed.error(), "terraform_data.forbidden is forbidden");
    assert_lacks(&(world.api.log(&failed).await + failed.error()), "canary-value");
    world.github().shows(&commit, "plangate/production/plans", "failure").await;
    assert_contains(&world.github().transcript(), "Refused by policy: rules");
    assert_lacks(&world.github().transcript(), "is forbidden");
}

#[tokio::test]
async fn a_policy_that_could_never_see_a_plan_is_refused() {
    let setup = Setup::new().await.set("repo.0.policy", json!([{ "name": "blind", "command": ["true"] }]));
    assert_contains(&setup.refused().await, "{plan}");
}
