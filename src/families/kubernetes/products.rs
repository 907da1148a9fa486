//! The few rules that must name a product, since nothing in its objects says what it does with them.

pub(super) struct Product {
    pub kind: &'static str,
    /// The field that the rule is about.
    pub path: &'static str,
    pub rule: Rule,
}

pub(super) enum Rule {
    /// The field names an image that is built and pushed, and not one that is pulled.
    Output,
    /// The operator adds this to the tag of the image that the field's keys name.
    TagGains(&'static str),
    /// The field holds JSON, from which `HUB/NAME:TAG-VARIANT` is built for each name. These are paths in it.
    Builds { hub: &'static str, names: &'static [&'static str], tag: &'static str, variant: &'static str },
}

const NODE_SYSTEM: Rule = Rule::TagGains("the node's operating system");

const PRODUCTS: &[Product] = &[
    // NVIDIA's GPU operator.
    Product { kind: "ClusterPolicy", path: "spec.driver", rule: NODE_SYSTEM },
    Product { kind: "ClusterPolicy", path: "spec.vgpuManager", rule: NODE_SYSTEM },
    Product { kind: "ClusterPolicy", path: "spec.gds", rule: NODE_SYSTEM },
    Product { kind: "ClusterPolicy", path: "spec.gdrcopy", rule: NODE_SYSTEM },
    Product { kind: "NVIDIADriver", path: "spec", rule: NODE_SYSTEM },
    Product { kind: "NVIDIADriver", path: "spec.gds", rule: NODE_SYSTEM },
    Product { kind: "NVIDIADriver", path: "spec.gdrcopy", rule: NODE_SYSTEM },
    // Strimzi's and OpenShift's builds.
    Product { kind: "KafkaConnect", path: "spec.build.output", rule: Rule::Output },
    Product { kind: "BuildConfig", path: "spec.output", rule: Rule::Output },
    // Istio's sidecar injector.
    Product {
        kind: "ConfigMap",
        path: "data.values",
        rule: Rule::Builds {
            hub: "global.hub",
            names: &["global.proxy.image", "global.proxy_init.image"],
            tag: "global.tag",
            variant: "global.variant",
        },
    },
];

/// `path` is from the top of the document, where the object may be an item of a list.
pub(super) fn rule(kind: &str, path: impl Fn() -> String) -> Option<&'static Rule> {
    let applies = |product: &&Product| {
        product.kind == kind
            && path().strip_suffix(product.path).is_some_and(|rest| rest.is_empty() || rest.ends_with("]."))
    };
    PRODUCTS.iter().find(applies).map(|product| &product.rule)
}

/// Whether a placeholder is one that Argo's or Kyverno's controller fills.
pub(super) fn is_filled_at_run_time(text: &str) -> bool {
    let starts =
        ["=", "inputs.", "workflow.", "item", "steps.", "tasks.", "request.", "element", "images.", "regex_"];
    text.split("{{").skip(1).any(|inside| starts.iter().any(|start| inside.trim_start().starts_with(start)))
}
