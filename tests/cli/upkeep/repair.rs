//! Full disks, lost states, other umasks, and writers beside readers.

use super::{bundle_file, home_and_web, load};
use crate::support::*;

fn two_nights() -> Home {
    let (home, web) = home_and_web();
    for night in [1, 2] {
        bundle_file(&home, &web, &night.to_string(), "tool", &noise(night, 300_000));
    }
    home
}

#[test]
fn a_site_on_a_full_disk_can_be_pruned() {
    let home = two_nights();
    home.write(
        "full.sh",
        "set -eu; mkdir disk; mount -t tmpfs -o size=1m none disk
        for night in 1 2; do $STOWAGE load $night.tar.zst --into disk/site; done
        echo mine > disk/site/public/notes; cat /dev/zero > disk/logs || true
        $STOWAGE prune disk/site --keep 1 --yes; $STOWAGE verify disk/site; cat disk/site/public/notes
        head -c 250000 /dev/zero > disk/more",
    );
    home.sh("unshare --map-root-user --mount bash full.sh");
}

#[test]
fn a_damaged_state_is_read_from_its_copy_and_a_lost_one_is_rebuilt() {
    let home = two_nights();
    home.sh("ssh-keygen -qt ed25519 -N '' -f key; echo r@r.example $(cat key.pub) > signers; $STOWAGE sign 1.tar.zst --key key");
    let first = load(&home, "1.tar.zst --trust signers");
    let refuses_unsigned = || home.run("stowage load 2.tar.zst --into site").exits(1).says("not signed");
    home.sh("echo mine > site/public/notes; : > site/current/site.json");
    refuses_unsigned();
    home.run("stowage verify site").exits(1).says("current/site.json");
    home.sh("$STOWAGE load 1.tar.zst --into site; $STOWAGE verify site; rm site/current site/public");
    home.ok("stowage releases site --rebuild").says(&format!("* {first}"));
    refuses_unsigned();

    home.sh("rm site/current/site*.json");
    home.run("stowage verify site").exits(1).says("--rebuild");
    home.run("stowage releases site --rebuild").exits(2).says("--trust");
    home.ok("stowage releases site --rebuild --trust signers").says(&format!("* {first}"));
    refuses_unsigned();
    home.sh("$STOWAGE verify site; cat site/public/notes; rm -r site/states; $STOWAGE releases site --rebuild --forget-trust; $STOWAGE verify site");
}

#[test]
fn a_strict_umask_closes_nothing_of_an_open_site() {
    let home = two_nights();
    home.sh("umask 022; $STOWAGE load 1.tar.zst --into site; umask 077; $STOWAGE load 2.tar.zst --into site");
    assert_eq!(home.sh("find site -type f ! -perm -044 -o -type d ! -perm -055").stdout, "");
}

#[test]
fn files_that_are_written_replaced_or_removed_during_a_load_end_up_as_their_owner_left_them() {
    let home = two_nights();
    home.sh(
        "$STOWAGE load 1.tar.zst --into site; cd site/public; mkdir empty; echo old | tee replaced removed",
    );
    home.sh("strace -f -o /dev/null -e trace=rename,renameat,renameat2 -P site/.stowage-tmp/current \
            -e inject=rename,renameat,renameat2:delay_enter=3000000 $STOWAGE load 2.tar.zst --into site &
        until test -L site/.stowage-tmp/current; do kill -0 $!; sleep 0.02; done
        cd site/public; mkdir late; echo new > late/file; echo new > next; mv next replaced; rm removed; wait $!");
    assert_eq!([home.read("site/public/late/file"), home.read("site/public/replaced")], ["new\n"; 2]);
    assert!(home.path("site/public/empty").is_dir() && !home.path("site/public/removed").exists());
}

#[test]
fn verify_beside_a_prune_reports_no_damage() {
    let home = two_nights();
    let blob = format!("site/blobs/{}", &sha256(&noise(1, 300_000))[7..]);
    home.sh(&format!(
        "for night in 1 2; do $STOWAGE load $night.tar.zst --into site; done
        strace -f -o trace -P {blob} -e trace=openat -e inject=openat:delay_enter=4000000 $STOWAGE verify site &
        until grep -qs openat trace; do kill -0 $!; sleep 0.02; done; $STOWAGE prune site --keep 1 --yes; wait $!"
    ));
}

#[test]
fn a_good_blob_that_fails_to_open_is_not_taken_for_a_damaged_one() {
    let home = two_nights();
    home.ok("stowage load 1.tar.zst --into site");
    let blob = home.path(format!("site/blobs/{}", sha256(&noise(1, 300_000)).trim_start_matches("sha256:")));
    let identity = || home.ok(&format!("stat -c %i.%w {}", blob.display())).stdout;
    let before = identity();
    let faulty = format!("strace -f -o trace -P {} -e inject=openat:error=EMFILE", blob.display());
    let load = home.sh(&format!("! {faulty} $STOWAGE load 1.tar.zst --into $PWD/site"));
    load.says("Too many open files");
    assert_eq!(identity(), before);
}
