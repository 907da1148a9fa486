//! Git servers that trickle or never end, and packs that stand for far more than their size.

use std::{
    io::{self, Write},
    net::TcpStream,
    time::Duration,
};

use flate2::{Compression, write::ZlibEncoder};
use sha1::{Digest, Sha1};

use super::with_settings;
use crate::support::*;

const COMMIT: u8 = 1;
const TREE: u8 = 2;
const BLOB: u8 = 3;
const DELTA: u8 = 7;

type Id = [u8; 20];

fn id_of(kind: &str, content: &[u8]) -> Id {
    Sha1::new_with_prefix(format!("{kind} {}\0", content.len())).chain_update(content).finalize().into()
}

fn push_size(out: &mut Vec<u8>, mut size: usize) {
    while size > 127 {
        out.push(size as u8 | 128);
        size >>= 7;
    }
    out.push(size as u8);
}

/// A pack of blobs that are all zeros, but for a number at the start.
#[derive(Default)]
struct Pack {
    entries: Vec<Vec<u8>>,
}

impl Pack {
    fn add(&mut self, code: u8, base: &[u8], content: &[u8]) {
        let mut entry = vec![128 | code << 4 | content.len() as u8 & 15];
        push_size(&mut entry, content.len() >> 4);
        entry.extend(base);
        let mut encoder = ZlibEncoder::new(entry, Compression::default());
        encoder.write_all(content).unwrap();
        self.entries.push(encoder.finish().unwrap());
    }

    fn add_zeros(&mut self, size: usize) -> Id {
        self.add(BLOB, &[], &vec![0; size]);
        id_of("blob", &vec![0; size])
    }

    /// Both sizes are 8 bytes more than a multiple of 64 KiB.
    fn add_delta(&mut self, base: Id, base_size: usize, size: usize, number: u64) {
        let mut delta = Vec::new();
        push_size(&mut delta, base_size);
        push_size(&mut delta, size);
        delta.push(8);
        delta.extend(number.to_le_bytes());
        delta.extend([0x81, 8].repeat(size >> 16));
        self.add(DELTA, &base, &delta);
    }

    /// Adds a commit whose one file is `blob`. Returns the commit and the pack's bytes.
    fn finish(mut self, blob: Id) -> (Id, Vec<u8>) {
        let tree = [&b"100644 file\0"[..], &blob].concat();
        let who = "Test <test@mail.example> 1 +0000";
        let commit =
            format!("tree {}\nauthor {who}\ncommitter {who}\n\nA\n", hex::encode(id_of("tree", &tree)));
        self.add(TREE, &[], &tree);
        self.add(COMMIT, &[], commit.as_bytes());
        let count = (self.entries.len() as u32).to_be_bytes();
        let mut bytes = [&b"PACK\0\0\0\x02"[..], &count, &self.entries.concat()].concat();
        bytes.extend(Sha1::digest(&bytes));
        (id_of("commit", commit.as_bytes()), bytes)
    }
}

fn numbered(size: usize, number: u64) -> Id {
    let mut content = vec![0; size];
    content[..8].copy_from_slice(&number.to_le_bytes());
    id_of("blob", &content)
}

fn packet(payload: &[u8]) -> Vec<u8> {
    [format!("{:04x}", payload.len() + 4).as_bytes(), payload].concat()
}

fn send_pack(out: &mut TcpStream, pack: &[u8]) -> io::Result<()> {
    for piece in pack.chunks(60_000) {
        out.write_all(&packet(&[&[1], piece].concat()))?;
    }
    out.write_all(b"0000")
}

/// A repository whose `main` is `commit`. `answer` writes what follows the negotiation.
fn server(commit: Id, answer: impl Fn(&mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> String {
    wire(move |asked, out| {
        if asked.method == "POST" {
            head(out, 200, &[])?;
            out.write_all(&packet(b"NAK\n"))?;
            return answer(out);
        }
        head(out, 200, &["content-type: application/x-git-upload-pack-advertisement"])?;
        let main = format!("{} refs/heads/main\0side-band-64k\n", hex::encode(commit));
        let service = packet(b"# service=git-upload-pack\n");
        out.write_all(&[&service[..], b"0000", &packet(main.as_bytes()), b"0000"].concat())
    })
}

fn serving((commit, pack): (Id, Vec<u8>)) -> String {
    server(commit, move |out| send_pack(out, &pack))
}

fn name(home: &Home, url: &str) {
    let chart = format!("  charts: {{a: {{type: git, location: '{url}/a', reference: main}}}}\n");
    home.write("v.yaml", versions(&chart));
}

fn lock(settings: &str, url: &str) -> Run {
    let home = with_settings(settings);
    name(&home, url);
    home.run("stowage lock v.yaml")
}

#[test]
fn a_pack_whose_deltas_branch_is_indexed_and_read_in_bounded_memory() {
    const SIZE: usize = (16 << 20) + 8;
    let mut pack = Pack::default();
    let mut base = pack.add_zeros(SIZE);
    for level in 1..=32 {
        pack.add_delta(base, SIZE, SIZE, 1000 + level);
        pack.add_delta(base, SIZE, SIZE, level);
        base = numbered(SIZE, level);
    }
    // Its base is among those that are dropped and built again.
    let (commit, bytes) = pack.finish(numbered(SIZE, 1010));
    let home = Home::new();
    name(&home, &serving((commit, bytes)));
    // The bases together are 512 MiB. Each thread's stack counts too, so their number is fixed.
    home.sh("ulimit -d 350000; TOKIO_WORKER_THREADS=2 RAYON_NUM_THREADS=2 $STOWAGE bundle v.yaml");
    let served = home.serve("bundles/v.tar.zst");
    let location = home.read("bundles/v/v.yaml");
    let path = location.split_once("/git/").unwrap().1.split(['\'', '"', ',']).next().unwrap().to_owned();
    home.ok(&format!("git clone -q {}/git/{path} copy", served.url));
    assert_eq!(id_of("blob", &home.bytes("copy/file")), numbered(SIZE, 1010));
}

#[test]
fn deltas_that_build_too_much_are_refused() {
    const SMALL: usize = (64 << 10) + 8;
    for (count, size, message) in
        [(1, 1 << 29, "builds an object of 512"), (200, 1 << 25, "max-git-expansion")]
    {
        let mut pack = Pack::default();
        let base = pack.add_zeros(SMALL);
        for number in 1..=count {
            pack.add_delta(base, SMALL, size + 8, number);
        }
        let run = lock("", &serving(pack.finish(base))).exits(1).says(message);
        assert!(!run.mentions("tried"));
    }
}

#[test]
fn a_pack_with_no_end_is_stopped() {
    let url = server([1; 20], |out| flood(out, &packet(&[1; 60_000])));
    lock("max-unknown-size = '1MiB'", &url).exits(1).says("over the limit of 1.0 MiB");
    let url = server([1; 20], |out| flood(out, &packet(&[2; 60_000])));
    lock("", &url).exits(1).says("over the limit of 256.0 MiB");
}

#[test]
fn a_git_server_that_trickles_is_given_up() {
    let daemon = format!("git://{}", socket(|out| drip(out, b"f")));
    let pack = server([1; 20], |out| drip(out, &packet(b"\x01x")));
    let never_ready = server([1; 20], |out| drip(out, &packet(b"\x01")));
    for url in [daemon, pack, never_ready] {
        lock("idle-timeout = 1", &url).exits(1).says("trickles");
    }
}

#[test]
fn a_git_server_that_says_it_is_preparing_the_pack_is_waited_for() {
    let mut pack = Pack::default();
    let blob = pack.add_zeros(10);
    let (commit, bytes) = pack.finish(blob);
    let url = server(commit, move |out| {
        for _ in 0..30 {
            out.write_all(&packet(b"\x01"))?;
            std::thread::sleep(Duration::from_millis(100));
        }
        send_pack(out, &bytes)
    });
    lock("idle-timeout = 1", &url).exits(0);
}
