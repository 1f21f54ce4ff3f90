use super::*;

fn layout(settings: &str, files: &[&str]) -> Result<Layout> {
    let root = tempfile::tempdir()?;
    for file in files.iter().map(|file| root.path().join(file)) {
        fs::create_dir_all(file.parent().unwrap())?;
        fs::write(file, "")?;
    }
    fs::write(root.path().join(FILE_NAME), settings)?;
    Layout::read(root.path())
}

fn stacks(settings: &str, files: &[&str]) -> String {
    match layout(settings, files) {
        Ok(layout) => layout.stacks.iter().map(|s| format!("{}={}", s.name, s.dir)).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[test]
fn with_no_list_the_stack_is_plans_or_the_root() {
    assert_eq!(stacks("", &[]), "root=.");
    assert_eq!(stacks("", &["plans/a.tf", "bootstrap/a.tf"]), "bootstrap=bootstrap plans=plans");
}

#[test]
fn listed_stacks_follow_bootstrap_however_the_file_was_saved() {
    let settings = "\u{feff}[[stack]]\r\nname = 'app'\r\ndir = './stacks/app/'\r\n";
    let files = ["plans/a.tf", "bootstrap/a.tf", "stacks/app/a.tf"];
    assert_eq!(stacks(settings, &files), "bootstrap=bootstrap app=stacks/app");
}

#[test]
fn a_glob_takes_each_directory_with_terraform_that_has_no_entry_of_its_own() {
    let files = ["s/Web/a.tf", "s/net/a.tf", "s/docs/a.md", "s/eu/db/a.tf.json", "s/net/.terraform/m/a.tf"];
    let settings = "[[stack]]\ndir = 's/*'\ndepends_on = ['net']\n[[stack]]\ndir = 's/net'";
    assert_eq!(stacks(settings, &files), "net=s/net web=s/Web");
    assert_eq!(stacks("[[stack]]\ndir = 's/**'\nname = 'x-*'", &files), "x-web=s/Web x-eu-db=s/eu/db x-net=s/net");
}

#[test]
fn an_input_implies_a_dependency_and_var_files_start_at_the_stack() {
    let settings = "[[stack]]\ndir = 'b'\ninputs = { id = 'a.subnet' }\nvar_files = { prod = ['../p.tfvars'] }\n[[stack]]\ndir = 'a'";
    let [a, b] = &layout(settings, &["a/a.tf", "b/b.tf", "p.tfvars"]).unwrap().stacks[..] else { panic!() };
    assert_eq!((&a.exports, &b.depends_on), (&Some(["subnet".into()].into()), &["a".into()].into()));
    assert_eq!(b.var_files_in("prod").collect::<Vec<_>>(), ["p.tfvars"]);
}

#[test]
fn a_mistake_names_its_line() {
    for (rest, expected) in [
        ("name = 'B'\ndir = 'b'", "line 5: the stack name \"B\" must be"),
        ("name = 'a'\ndir = 'b'", "line 5: the stack name \"a\" is used twice"),
        ("name = 'bootstrap'\ndir = 'b'", "line 5: the stack name \"bootstrap\" is reserved"),
        ("name = 'b'\ndir = 'a/'", "line 6: the directory \"a/\" already belongs"),
        ("name = 'b'\ndir = '../b'", "line 6: the directory \"../b\" must be a path inside"),
        ("name = 'b'\ndir = '/b'", "line 6: the directory \"/b\" must be a path inside"),
        ("name = 'b'\ndir = 'z'", "line 6: the directory \"z\" is not in"),
        ("dir = 'z/*'", "line 5: the directory \"z/*\" matches no directory"),
        ("dir = 'b'\ncolour = 1", "line 6: unknown field `colour`"),
        ("dir = 'b'\ninputs = { x = 'a' }", "line 6: write an input as"),
        ("dir = 'b'\ninputs = { x = 'z.x' }", "line 6: the stack \"z\" is not listed"),
        (
            "dir = 'b'\ndepends_on = ['c']\n[[stack]]\ndir = 'c'\ninputs = { x = 'b.x' }",
            "line 6: these stacks wait for each other: b -> c -> b",
        ),
        ("dir = 'b'\nvar_files = ['x.tfvars']", "line 6: there is no file \"x.tfvars\""),
        ("dir = 'b'\n[names]\nvariable = 'var.p'", "line 6: `variable` must be"),
    ] {
        let error =
            stacks(&format!("[[stack]]\nname = 'a'\ndir = 'a'\n[[stack]]\n{rest}"), &["a/a.tf", "b/a.tf", "c/a.tf"]);
        assert!(error.contains(expected), "{error}");
    }
    assert!(stacks(&"#".repeat(MAX_BYTES + 1), &[]).contains("larger than the limit"));
}
