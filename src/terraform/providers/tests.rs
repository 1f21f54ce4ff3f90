use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use super::*;

/// Of the two files that [`Fixture::new`] writes. Their order is by bytes, so the one in a directory comes last.
const HASH: &str = "h1:nyYBpnru3BCyGR8iBr1K2xAXoM30TIvw+tYbhyKat04=";

struct Fixture {
    dir: TempDir,
    deploys: Providers,
    locked: Locked,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let locked = Locked { address: "host/acme/odd".into(), version: "1.0.0".into(), hashes: vec![HASH.into()] };
        let installed = place(&dir.path().join("module"), &locked);
        fs::create_dir_all(installed.join("terraform")).unwrap();
        fs::write(installed.join("terraform-provider-odd"), "program").unwrap();
        fs::write(installed.join("terraform/LICENSE"), "free").unwrap();
        let deploys = Providers { root: dir.path().join("store"), repo: "acme/infra".into(), is_pull: false };
        Self { dir, deploys, locked }
    }

    fn module(&self) -> PathBuf {
        self.dir.path().join("module")
    }

    fn adopt(&self, by: &Providers) -> Result<Stored> {
        by.adopt(&self.locked, &self.module(), &[self.module()])
    }
}

#[test]
fn what_a_pull_request_or_another_repository_installed_is_not_given_to_a_deploy() {
    let fixture = Fixture::new();
    let pulls = Providers { is_pull: true, ..fixture.deploys.clone() };
    fixture.adopt(&pulls).unwrap();
    fixture.adopt(&Providers { repo: "acme/other".into(), ..fixture.deploys.clone() }).unwrap();
    assert!(pulls.find(&fixture.locked).is_some() && fixture.deploys.find(&fixture.locked).is_none());
}

#[test]
fn a_provider_is_found_only_by_its_address_version_and_hash() {
    let fixture = Fixture::new();
    fixture.adopt(&fixture.deploys).unwrap();
    assert!(Providers { is_pull: true, ..fixture.deploys.clone() }.find(&fixture.locked).is_some());
    for other in [
        Locked { address: "host/acme/even".into(), ..fixture.locked.clone() },
        Locked { version: "1.0.1".into(), ..fixture.locked.clone() },
        Locked { hashes: vec!["h1:AAAA".into()], ..fixture.locked.clone() },
    ] {
        assert!(fixture.deploys.find(&other).is_none(), "{other:?}");
    }
}

#[test]
fn parallel_runs_end_up_with_one_whole_copy() {
    let fixture = Fixture::new();
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                let program = fixture.adopt(&fixture.deploys).unwrap().package.join("terraform-provider-odd");
                assert_eq!(fs::read(program).unwrap(), b"program");
            });
        }
    });
    let count = |dir| fixture.deploys.root.join(dir).read_dir().unwrap().count();
    assert_eq!((count("packages"), count("tmp")), (1, 0));
}

#[test]
fn other_content_and_links_out_of_the_sandbox_are_refused() {
    let fixture = Fixture::new();
    let extra = place(&fixture.module(), &fixture.locked).join("extra");
    fs::write(&extra, "").unwrap();
    assert!(fixture.adopt(&fixture.deploys).unwrap_err().to_string().contains("none of the hashes"));
    fs::rename(&extra, fixture.dir.path().join("private")).unwrap();
    symlink(fixture.dir.path().join("private"), extra).unwrap();
    assert!(fixture.adopt(&fixture.deploys).unwrap_err().to_string().contains("may not read"));
}

#[test]
fn an_entry_that_was_touched_is_replaced_and_an_unused_one_expires() {
    let fixture = Fixture::new();
    let is_found = || fixture.deploys.find(&fixture.locked).is_some();
    let program = fixture.adopt(&fixture.deploys).unwrap().package.join("terraform-provider-odd");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o644)).unwrap();
    assert!(!is_found());

    // Damage that the stamp does not show.
    fs::write(&program, "damaged").unwrap();
    let package = program.parent().unwrap();
    fs::write(package.with_file_name("stamp"), package::stamp(package).unwrap()).unwrap();
    fixture.deploys.verify(&fixture.locked).unwrap();
    assert!(!is_found());

    fixture.adopt(&fixture.deploys).unwrap();
    expire(&fixture.deploys.root, SystemTime::now() - Duration::from_secs(60)).unwrap();
    assert!(is_found());
    expire(&fixture.deploys.root, SystemTime::now() + Duration::from_secs(60)).unwrap();
    assert!(!is_found());
}
