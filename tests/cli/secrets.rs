//! No private key, password or token crosses the gap or reaches a report, and the site is told what it lacks.

use base64::{Engine, engine::general_purpose::STANDARD};

use crate::support::*;

/// Makes secrets at run time, so that this file holds nothing that looks like a live one.
#[derive(Default)]
struct Seeds(Vec<(String, String)>);

impl Seeds {
    /// Replaces each `«KIND»` with a secret of that kind.
    fn sow(&mut self, text: &str) -> String {
        let mut parts = text.split(['«', '»']);
        let mut sown = parts.next().unwrap().to_owned();
        while let Some(kind) = parts.next() {
            sown += &self.make(kind);
            sown += parts.next().unwrap();
        }
        sown
    }

    fn make(&mut self, kind: &str) -> String {
        let noise = sha256(format!("{kind} {}", self.0.len()).as_bytes())[7..].to_owned();
        let armour =
            |label: &str| format!("-----BEGIN {label} KEY-----\n{noise}\n-----END {label} KEY-----\n");
        let (secret, core) = match kind {
            "pem" => (armour("RSA PRIVATE").replace('\n', "\\n"), &noise[..]),
            "pem lines" => (armour("OPENSSH PRIVATE"), &noise[..]),
            "pem in base64" => (STANDARD.encode(armour("PRIVATE")), ""),
            "docker auth" => (STANDARD.encode(format!("me:{}", &noise[..9])), ""),
            "docker config" => {
                (STANDARD.encode(format!(r#"{{"auths":{{"r":{{"password":"{noise}"}}}}}}"#)), "")
            }
            "github" => (format!("gh{}_{}", 'p', &noise[..36]), &noise[..36]),
            "gitlab" => (format!("gl{}-{}", "pat", &noise[..20]), &noise[..20]),
            "aws id" => (format!("AK{}{}", "IA", noise[..16].to_uppercase()), ""),
            "google" => (format!("AI{}{}", "za", &noise[..35]), &noise[..35]),
            "slack" => (format!("xo{}-{}", "xb", &noise[..30]), &noise[..30]),
            "slack hook" => {
                (format!("https://hooks.{}.com/services/T0/B0/{}", "slack", &noise[..24]), &noise[..24])
            }
            "stripe" => (format!("sk_{}_{}", "live", &noise[..24]), &noise[..24]),
            "vault" => (format!("hv{}.{}", 's', &noise[..30]), &noise[..30]),
            "hugging face" => (format!("h{}_{}", 'f', &noise[..34]), &noise[..34]),
            "age" => (format!("AGE-{}-KEY-1{}", "SECRET", noise.to_uppercase()), ""),
            "jwt" => (format!("ey{0}{1}.ey{0}{1}.{2}", 'J', &noise[..12], &noise[12..]), &noise[12..]),
            "bcrypt" => (format!("$2y$10${}", &noise[..53]), &noise[..53]),
            "sha-crypt" => (format!("$6$salt${noise}"), &noise[..]),
            _ => (format!("Z9{}", &noise[..18]), ""),
        };
        self.0.push((kind.to_owned(), if core.is_empty() { secret.clone() } else { core.to_owned() }));
        secret
    }

    fn found_in(&self, bytes: &[u8]) -> Vec<&str> {
        let found = self.0.iter().filter(|(_, core)| memchr::memmem::find(bytes, core.as_bytes()).is_some());
        found.map(|(kind, _)| &kind[..]).collect()
    }
}

const DOCUMENTS: [(&str, &str); 13] = [
    (
        "airship.yaml",
        r#"---
schema: pegleg/SoftwareVersions/v1
metadata:
  name: versions
  substitutions:
    - {src: {schema: ops/Access/v1, name: access, path: .ticket}, dest: {path: .files.filled, pattern: TICKET}}
data:
  images: {token: IMAGE}
  files:
    gitlab: WEB/a?ref=main&PRIVATE_TOKEN=«gitlab link»
    s3: WEB/b?X-Amz-Date=1&X-Amz-Credential=«s3 credential»&X-Amz-Signature=«s3 signature»
    azure: "WEB/c?sv=1\u0026sig=«azure signature»"
    filled: WEB/d?token=TICKET
    key: 'WEB/e?api_key=«api key»'
---
schema: ops/Access/v1
metadata: {name: access}
data: {ticket: «substituted token», console: «beside a substitution»}
---
schema: deckhand/Passphrase/v1
metadata: {name: pass}
data: «passphrase»
---
schema: armada/Chart/v1
metadata: {name: chart}
data:
  source: {type: local, location: /chart}
  values:
    images: {tags: {api: IMAGE}}
    endpoints: {identity: {auth: {admin: {password: «chart value»}}}}
    conf: {metadata_proxy_shared_secret: «shared secret», connection: 'mysql://nova:«url password»@db/nova'}
"#,
    ),
    (
        "pod.yaml",
        r#"apiVersion: v1
kind: Pod
metadata:
  annotations:
    applied: "{\"env\":[{\"name\":\"DB_PASSWORD\",\"value\":\"«annotation»\"}],\"a\":\"«github»\"}"
spec:
  containers:
    - image: IMAGE
      env:
        - {value: «variable», name: DB_PASSWORD}
        - {name: DSN, value: "app:«go dsn»@tcp(db)/app"}
        - {name: ADO, value: "Server=db;Password=«ado dsn»;"}
      args: [--password=«joined argument», --api-key, «split argument»]
      command: [sh, -c, "curl -u me:«curl» -H 'Authorization: Bearer «bearer»' x; mysql -uroot -p«mysql»"]
---
apiVersion: v1
kind: ConfigMap
data:
  app.ini: |
    [db]
    password = «ini»
  app.xml: <db><password>«xml»</password></db>
  app.yaml: |
    client_secret: >-
      «folded in text»
  users: me:«bcrypt»
---
apiVersion: v1
kind: Secret
stringData: {anything: «kubernetes secret»}
# kind: Secret
# data:
#   anything: «commented secret»
"#,
    ),
    (
        "compose.yaml",
        r#"services:
  db:
    image: ${REGISTRY_PASSWORD:+IMAGE}
    environment:
      - POSTGRES_PASSWORD=«list form»
      - SECRET_KEY=${SECRET_KEY:-«default»}
      - A=«stripe»
    command: redis-server --requirepass «redis»
"#,
    ),
    (".env", "REGISTRY_PASSWORD=«used in .env»\nOTHER=«unused in .env»\n"),
    (
        "values.yaml",
        r#"image: IMAGE
shared: &shared «anchor»
auth: {rootPassword: *shared, passwords: [«list of passwords»], erlangCookie: «cookie»}
tls: {a: "«pem»", b: «pem in base64»}
registries: {auths: {r.example: {auth: «docker auth»}}, file: «docker config»}
others: [«aws id», «google», «slack», «slack hook», «vault», «age», «jwt»]
s3: {accessKey: me, secretKey: «s3 key»}
token: «overridden»
token: ""
# password: «comment»
"#,
    ),
    ("images.txt", "# log in with «gitlab»\nIMAGE\n"),
    (
        "fleet.yaml",
        "images: {default: disk}\ndeployment:\n  a: {flavor: f, root: '«sha-crypt»', join_token: «fleet»}\n",
    ),
    (
        "service.yaml",
        r#"tosca_definitions_version: tosca_simple_yaml_1_3
imports: ['WEB/types.yaml?access_token=«import link»']
repositories:
  files: {url: 'WEB/', credential: {user: me, token: «tosca credential»}}
topology_template:
  inputs:
    db_password: {type: string, default: «tosca input»}
  node_templates:
    a:
      type: T
      interfaces: {Standard: {create: up.sh, configure: settings.cfg}}
"#,
    ),
    ("up.sh", "export API_TOKEN='«script»'\ncat > id <<E\n«pem lines»E\necho root:«chpasswd» | chpasswd\n"),
    ("settings.cfg", "model=«hugging face»\n"),
    (
        "loop.yaml.j2",
        r#"{% set admin_password = "«set»" %}
{% for app in apps %}
---
apiVersion: v1
kind: Pod
spec:
  containers:
    - image: {{ app.image }}
      env:
        - name: PASSWORD
          value: {{ app.password }}
        - name: TOKEN
          value: {{ unset | default('«jinja default»') }}
{% if not db_password %}
        - name: OLD_PASSWORD
          value: «unrendered branch»
{% endif %}
{% endfor %}
"#,
    ),
    (
        "link.yaml",
        "schema: pegleg/SoftwareVersions/v1\nmetadata: {name: more}\ndata:\n  files: {g: 'WEB/g?token={{ t }}'}\n",
    ),
    (
        "vars.yaml",
        "apps:\n  - {image: IMAGE, password: «loop item»}\n  - {image: OTHER, password: «loop item»}\n",
    ),
];

/// Answers whatever is asked for, by way of a redirect that keeps the query.
fn any_file() -> Web {
    Web::start(|asked| match asked.path.strip_prefix("/moved") {
        Some(_) => Answer::file(asked, b"tosca_definitions_version: tosca_simple_yaml_1_3\n"),
        None => Answer::new(302, "").with("location", &format!("/moved{}", asked.path)),
    })
}

fn unpacked(home: &Home, bundle: &str) -> Vec<u8> {
    zstd::decode_all(&home.bytes(bundle)[..]).unwrap()
}

#[test]
fn no_secret_of_any_family_reaches_the_bundle_or_a_report() {
    let (home, web, registry) = (Home::new(), any_file(), Registry::start());
    let image = registry.put("app:1", &Image::new(&[1]));
    let other = registry.put("app:2", &Image::new(&[2]));
    let mut seeds = Seeds::default();
    for (name, text) in DOCUMENTS {
        let text =
            text.replace("IMAGE", &image).replace(": OTHER", &format!(": {other}")).replace("WEB", &web.url);
        home.write(&format!("docs/{name}"), seeds.sow(&text));
    }
    let reading = seeds.sow(&format!(
        "--vars docs/vars.yaml --var db_password=«argument» --var t=«token in a variable» \
         --image-url {}/{{name}}?sig=«image address»",
        web.url
    ));
    assert!(seeds.0.len() > 60);

    let mut outputs = Vec::new();
    for line in [
        format!("plan docs {reading} -vv"),
        format!("plan docs {reading} --json"),
        format!("lock docs {reading} -o own.lock -vv --json"),
        format!("bundle docs {reading} -o b.tar.zst -vv --metrics metrics.prom"),
        format!("bundle docs {reading} -o again.tar.zst --json"),
        "verify b.tar.zst -vv --json".to_owned(),
        "inspect b.tar.zst".to_owned(),
        "inspect b.tar.zst --json".to_owned(),
        "inspect b.tar.zst --format html".to_owned(),
        "inspect b.tar.zst --format cyclonedx".to_owned(),
    ] {
        let run = home.ok(&format!("stowage {line}"));
        outputs.push((line, (run.stdout + &run.stderr).into_bytes()));
    }
    let run = home.run("stowage rewrite b.tar.zst -o out -vv").exits(3).says("the variable apps.0.password");
    outputs.push(("rewrite".to_owned(), (run.stdout + &run.stderr).into_bytes()));
    outputs.push(("rewritten".to_owned(), home.sh("find out -type f -exec cat {} +").stdout.into_bytes()));
    outputs.push(("bundle".to_owned(), unpacked(&home, "b.tar.zst")));
    outputs.extend(["own.lock", "metrics.prom"].map(|name| (name.to_owned(), home.bytes(name))));
    for (name, bytes) in outputs {
        assert_eq!(seeds.found_in(&bytes), [""; 0], "in {name}");
    }

    assert!(home.path("out/fleet.images.json").exists());

    let asked: String = web.take_log().iter().map(|asked| asked.path.clone()).collect();
    assert_eq!(seeds.found_in(asked.as_bytes()).len(), 9, "each link is fetched with its token");
    home.ok(&format!("stowage rewrite b.tar.zst docs {reading} -o whole"));
    assert_eq!(home.read("whole/up.sh"), home.read("docs/up.sh"));
}

/// A values file with a password, and a pod with only a comment's.
fn two_documents() -> (Home, Registry) {
    let (home, registry) = (Home::new(), Registry::start());
    let image = registry.put("app:1", &Image::new(&[1]));
    home.write("docs/values.yaml", format!("image: {image}\nauth:\n  password: hunter2\n"));
    home.write(
        "docs/pod.yaml",
        format!("# token: hunter2\napiVersion: v1\nkind: Pod\nspec: {{containers: [{{image: {image}}}]}}\n"),
    );
    (home, registry)
}

#[test]
fn an_embedded_file_that_was_saved_as_utf16_has_its_secrets_withheld() {
    let (home, _registry) = two_documents();
    let (plain, password) = (utf16("user = shop\n"), utf16("user = shop\npassword = hunter2hunter2\n"));
    let secret = [
        ("a.ini", password.clone()),
        ("comment.yaml", utf16("user: shop\n# password: hunter2hunter2\n")),
        ("damaged.ini", [&password[..], b"x"].concat()),
        ("unmarked.ini", password[2..].to_vec()),
        ("begun-in-ascii.ini", [b"port = 80\n", &password[2..]].concat()),
        ("joined.yaml", [utf16("user: shop\n"), utf16("password:\n  hunter2hunter2\n")].concat()),
        ("other-script.yaml", utf16("# 上线设置\nenv:\n- value: hunter2hunter2\n  name: DB_PASSWORD\n")),
        ("unmarked-dash.ini", utf16("# it’s — настройки\npassword = hunter2hunter2\n\u{1a}")[2..].to_vec()),
        ("unmarked.yaml", utf16("# lösenord på\npassword:\n  hunter2hunter2\n")[2..].to_vec()),
        ("begun-in-utf8.ini", ["# it’s\n".as_bytes(), &utf16("# —\npassword = hunter2hunter2\n")].concat()),
        ("short-tail.ini", [b"password = hunter2hunter2\n", &utf16("# конец\n")[2..]].concat()),
        ("padded.ini", "# настройки магазина\npwd=пароль12Секрет\n\0\0\0\0\0".into()),
        (
            "value-first.yaml",
            [b"a: b\n", &utf16("# 上线\nenv:\n- value: hunter2hunter2\n  name: DB_PASSWORD\n")[2..]].concat(),
        ),
        ("appended.ini", [&plain[..], b"password = hunter2hunter2\n"].concat()),
    ];
    let names = secret.each_ref().map(|(name, _)| *name).join(", ");
    home.write(
        "docs/kustomization.yaml",
        format!("resources: [pod.yaml]\nconfigMapGenerator: [{{name: a, files: [plain.ini, {names}]}}]\n"),
    );
    home.write("docs/plain.ini", plain);
    for (name, bytes) in &secret {
        home.write(&format!("docs/{name}"), bytes);
    }
    home.ok("stowage bundle docs/kustomization.yaml -o b.tar.zst --no-render").says("a.ini:2");
    home.sh("cmp docs/a.ini b/a.ini");
    home.run("stowage rewrite b.tar.zst -o out").exits(3);
    for (name, _) in secret {
        assert_eq!(home.read(&format!("out/{name}.incomplete")), "withheld");
    }
    home.sh("cmp docs/plain.ini out/plain.ini");
}

#[test]
fn embedded_yaml_that_was_saved_as_latin1_has_its_secrets_withheld() {
    let (home, _registry) = two_documents();
    let generator = "resources: [pod.yaml]\nconfigMapGenerator: [{name: a, files: [a.yaml]}]\n";
    home.write("docs/kustomization.yaml", generator);
    for mark in [&b""[..], b"\xef\xbb\xbf"] {
        let text = |value: &[u8]| [mark, b"# caf\xe9\npassword:\n  ", value, b"\n"].concat();
        home.write("docs/a.yaml", text(b"hunter2hunter2"));
        home.ok("stowage bundle docs/kustomization.yaml -o b.tar.zst --no-render").says("a.yaml:3");
        home.run("stowage rewrite b.tar.zst -o out").exits(3);
        assert_eq!(home.bytes("out/a.yaml.incomplete"), text(b"withheld"));
    }
}

#[test]
fn an_embedded_binary_file_travels_unchanged_unless_it_holds_a_key() {
    let (home, _registry) = two_documents();
    let files = "code.tar, noise, trust.jks, private.jks, secret.jceks, store.tar, store.b64, locked.der";
    home.write(
        "docs/kustomization.yaml",
        format!("resources: [pod.yaml]\nconfigMapGenerator: [{{name: a, files: [{files}]}}]\n"),
    );
    home.write("help.txt", "For example:\npassword = hunter2hunter2\nimage=one.example/late:1\n");
    home.write("wide.txt", &utf16("A line for Windows\n")[2..]);
    home.sh("tar cf docs/code.tar help.txt wide.txt");
    home.write("docs/noise", [&noise(1, 50_000)[..], b"\npassword=hunter2hunter2\n"].concat());
    home.write("docs/trust.jks", b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x01\0\0\0\x02\0\x02ca\0\x05X.509");
    home.write(
        "docs/private.jks",
        b"\xfe\xed\xfe\xed\0\0\0\x02\x06\x0a\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01",
    );
    home.write("docs/secret.jceks", b"\xce\xce\xce\xce\0\0\0\x02javax.crypto.SealedObject");
    home.sh("cd docs; tar cf store.tar private.jks; base64 -w0 private.jks > store.b64
        openssl genpkey -algorithm ed25519 | openssl pkcs8 -topk8 -passout pass:x -outform DER -out locked.der");
    home.ok("stowage bundle docs/kustomization.yaml -o b.tar.zst --no-render");
    home.run("stowage rewrite b.tar.zst -o out").exits(3);
    home.sh("for name in code.tar noise trust.jks; do cmp docs/$name out/$name; done");
    for name in ["private.jks", "secret.jceks", "store.tar", "store.b64", "locked.der"] {
        assert_eq!(home.read(&format!("out/{name}.incomplete")), "withheld");
    }
}

#[test]
fn a_document_that_lacks_a_value_is_never_written_under_its_own_name() {
    let (home, _registry) = two_documents();
    home.ok("stowage bundle docs -o b.tar.zst").says("2 secrets are withheld").says("docs/values.yaml:3");
    home.run("stowage rewrite b.tar.zst -o out").exits(3).says("line 3: a password (auth.password)");
    assert!(home.read("out/values.yaml.incomplete").ends_with("password: withheld\n"));
    assert!(!home.path("out/values.yaml").exists());
    assert!(home.read("out/pod.yaml").starts_with("# token: withheld\n"));

    assert!(!home.ok("stowage rewrite b.tar.zst docs -o out").mentions("withheld"));
    assert!(home.read("out/values.yaml").ends_with("password: hunter2\n"));
    assert!(!home.path("out/values.yaml.incomplete").exists());
}

#[test]
fn secrets_travel_when_the_user_says_so() {
    let (home, _registry) = two_documents();
    home.write("docs/secret.yaml", "apiVersion: v1\nkind: Secret\nstringData: {p: hunter2}\n");
    assert!(!home.ok("stowage bundle docs -o b.tar.zst --carry-secrets").mentions("withheld"));
    home.ok("stowage rewrite b.tar.zst -o out");
    assert!(home.read("out/values.yaml").ends_with("password: hunter2\n"));
    assert_eq!(home.read("out/secret.yaml"), home.read("docs/secret.yaml"));
    let modes = home.sh("grep -rl hunter2 .cache | xargs stat -c %a | sort -u");
    assert_eq!(modes.stdout, "600\n");
}

#[test]
fn hundreds_of_secrets_take_one_short_warning_unless_more_is_asked_for() {
    let home = Home::new();
    let passwords: String = (0..300).map(|number| format!("db{number}: {{password: hunter2}}\n")).collect();
    home.write("values.yaml", format!("image: r.example/a:1\n{passwords}"));
    assert_eq!(home.ok("stowage plan values.yaml").says("and 294 more").stderr.lines().count(), 2);
    home.ok("stowage plan values.yaml -v").says("values.yaml:301  db299.password");
    assert_eq!(home.ok("stowage plan values.yaml --json").json()["withheld"][299]["line"], 301);
    home.write(
        "schema.yaml",
        "type: map\nmapping:\n  re;(db.*): {type: map, mapping: {password: {type: int}}}\n",
    );
    let run = home.run("stowage validate values.yaml --schema schema.yaml").says("is not of type");
    assert!(!run.mentions("hunter2"));
}

#[test]
fn a_links_token_is_no_loss_unless_the_link_stays_upstream() {
    let (home, web) = (Home::new(), any_file());
    let links = ["a", "b"].map(|name| format!("{}/{name}?token=hunter2", web.url));
    home.write("v.yaml", naming(&[""; 0], &[&links[0], &links[1]]));
    home.ok("stowage bundle v.yaml -o all.tar.zst --carry-secrets");
    assert!(memchr::memmem::find(&unpacked(&home, "all.tar.zst"), b"hunter2").is_none());
    home.ok("stowage rewrite all.tar.zst -o all");
    assert!(!home.read("all/v.yaml").contains("token"));

    home.ok("stowage bundle v.yaml -o part.tar.zst --skip */b");
    home.run("stowage rewrite part.tar.zst -o far").exits(3).says("line 9: a URL's token");
    assert!(!home.path("far/v.yaml").exists());
}

#[test]
fn a_token_is_in_no_error() {
    let home = Home::new();
    let web = Web::start(|asked| Answer::new(403, asked.path.clone()));
    for (link, code) in [
        (format!("{}/a?token=hunter2", web.url), 1),
        (format!("'{}/a?token=hunter2", web.url), 2),
        (format!("{}/a?token=hunter2: b: c", web.url), 2),
        ("htps://h.example/a?token=hunter2".to_owned(), 2),
    ] {
        home.write("v.yaml", naming(&[""; 0], &[&link]));
        assert!(!home.run("stowage bundle v.yaml -vv --json").exits(code).mentions("hunter2"), "{link}");
    }
}

#[test]
fn the_copy_of_a_remote_import_is_made_whole_from_the_mirrored_file() {
    let home = Home::new();
    let head = "tosca_definitions_version: tosca_simple_yaml_1_3\n";
    home.write("www/up.sh", "true");
    home.write(
        "www/types.yaml",
        format!(
            "{head}node_types: {{T: {{password: hunter2, interfaces: {{Standard: {{create: up.sh}}}}}}}}\n"
        ),
    );
    let web = Web::folder(home.path("www"));
    home.write("t.yaml", format!("{head}imports: [{}/types.yaml]\n", web.url));
    home.ok("stowage bundle t.yaml -o b.tar.zst").says("mirrored unchanged");
    home.ok("stowage rewrite b.tar.zst -o out");
    home.sh("grep -r hunter2 out/imports");
}

#[test]
fn links_that_differ_only_in_their_tokens_are_one_file_only_if_they_give_the_same_content() {
    let home = Home::new();
    let web = Web::start(|asked| {
        let content = if asked.path.ends_with("hunter3") { "two" } else { "one" };
        Answer::new(200, content).with("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT")
    });
    let link = |end: &str| format!("{}/download?token=hunter{end}", web.url);
    home.write("v.yaml", naming(&[""; 0], &[&link("1"), &link("2")]));
    home.ok("stowage bundle v.yaml -o b.tar.zst").says("1 file");
    assert!(memchr::memmem::find(&unpacked(&home, "b.tar.zst"), b"hunter").is_none());

    home.write("v.yaml", naming(&[""; 0], &[&link("1"), &link("3")]));
    let run = home.run("stowage bundle v.yaml -o b.tar.zst -vv --json").exits(1);
    assert!(!run.says("v.yaml:8 and v.yaml:9 differ only in their tokens").mentions("hunter"));

    home.write("v.yaml", naming(&[""; 0], &[&link("1#a"), &link("3#b")]));
    home.ok("stowage bundle v.yaml -o b.tar.zst").says("2 files");
    let written = named_in(&home.read("b/v.yaml"));
    assert!(written[0].contains(&sha256(b"one")[7..]) && written[1].contains(&sha256(b"two")[7..]));
}

#[test]
fn files_that_stay_behind_are_named_and_their_rewritten_copies_are_never_deleted() {
    let (home, _registry) = two_documents();
    std::fs::remove_file(home.path("docs/values.yaml")).unwrap();
    home.write("docs/service.yaml", "apiVersion: v1\nkind: Service\n");
    home.write("docs/secret.yaml", "apiVersion: v1\nkind: Secret\nstringData: {p: hunter2}\n");
    home.ok("stowage bundle docs -o b.tar.zst").says("docs/secret.yaml:1");
    home.ok("stowage rewrite b.tar.zst -o fresh")
        .says("secret.yaml, service.yaml")
        .says("2 files stayed behind");

    home.ok("stowage rewrite b.tar.zst docs -o own");
    home.run("stowage rewrite b.tar.zst -o own").exits(3).says("own is left as it was");
    home.sh("test -f own/service.yaml; test -f own/secret.yaml; test -f own-partial/pod.yaml");
}

#[test]
fn documents_that_lack_a_secret_are_called_incomplete_and_go_beside_whole_ones() {
    let (home, _registry) = two_documents();
    home.ok("stowage bundle docs -o b.tar.zst");
    let run = home.run("stowage rewrite b.tar.zst -o b").exits(3);
    assert!(run.stdout.lines().last().unwrap().starts_with("incomplete"), "{}", run.stdout);
    assert!(home.read("b/values.yaml").ends_with("password: hunter2\n"));
    assert!(home.path("b-partial/values.yaml.incomplete").exists());
}

/// The lines of a values file that `plan` says are withheld.
fn withheld_lines<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let home = Home::new();
    home.write("values.yaml", format!("{}\nimage: r.example/a:1\n", lines.join("\n")));
    let report = home.ok("stowage plan values.yaml --json").json();
    let numbers =
        report["withheld"].as_array().unwrap().iter().map(|secret| secret["line"].as_u64().unwrap());
    numbers.map(|number| lines[number as usize - 1]).collect()
}

#[test]
fn a_secret_is_known_wherever_its_name_or_its_neighbours_tell() {
    let lines = [
        "DB_PASSWORD_PROD: hunter",
        "passwordProd: hunter",
        "GITHUB_TOKEN_RO: hunter",
        "passwordOfBob: Hunter2024",
        "secret_id: 6a174c20-f6de-a53c-74d2-6018fceff643",
        "PUBLIC_DB_PASSWORD: hunter",
        "existingUserPassword: hunter",
        "auth: admin:hunter",
        "basicAuth: admin:hunter",
        "NEO4J_AUTH: neo4j/hunter",
        "authorization: Token hunter",
        "WORDPRESS_NONCE_KEY: 'x|a 9#kq'",
        "secretEnv: {DATABASE: hunter}",
        "envSecrets: {FOO: hunter}",
        "a: {secret: {data: {foo: hunter}}}",
        "b: {secret: {stringData: {foo: hunter}}}",
        "extraSecrets: [{name: x, data: {foo: hunter}}]",
        "secretKey: not-a-secure-key",
        "clients: [{id: argo, secret: argo-client-secret}]",
        "core: {secret: correct-horse-battery}",
        "tlsSecret: Hunter2==",
        "password: $ecretly",
        "adminPassword: p4$(X)x",
        "rootPassword: Tr0ub4dor/X.key",
        "url: mysql://app:9X/ab@db/app",
    ];
    assert_eq!(withheld_lines(&lines), lines);
}

#[test]
fn the_name_of_a_secret_and_a_setting_about_one_are_no_secrets() {
    let lines = [
        "imagePullSecret: regcred",
        "tlsSecret: wildcard",
        "tls: {secret: wildcard}",
        "passwordSecret: pgcreds",
        "envFromSecret: grafanaenv",
        "envSecrets: [first, second]",
        "args: [--tls-secret=certs]",
        "annotations: {nginx.ingress.kubernetes.io/auth-secret: basicauth}",
        "a: {secretName: db, secretKey: apikey}",
        "routingKey: orders",
        "authorization: RBAC",
        "auth: keystone:5000",
        "env: [MAX_TOKEN=128000, 'JWT_SECRET_KEY=%kernel.project_dir%/config/jwt/private.pem']",
        "passwordPolicy: strong",
        "tokenLifetime: 1h30m15s",
        "password: $db_password",
    ];
    assert_eq!(withheld_lines(&lines), [""; 0]);
}

#[test]
fn an_old_lock_keeps_both_files_that_only_their_tokens_told_apart() {
    let home = Home::new();
    let pin = |content: &[u8]| serde_json::json!({ "digest": sha256(content), "size": content.len() });
    let files = serde_json::json!({
        "https://h.example/get?token=hunter1": pin(b"one"),
        "https://h.example/get?token=hunter2": pin(b"two"),
    });
    home.write("old.lock", serde_json::json!({ "format": 1, "files": files }).to_string());
    home.write("empty.lock", r#"{"format": 1}"#);
    assert!(!home.ok("stowage diff empty.lock old.lock").says("2 added").mentions("hunter"));
}
