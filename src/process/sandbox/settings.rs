//! The user's settings for package managers, which name registries and may also log in to them.

use toml::Value;

/// In the home.
pub const FILES: &str = ".cargo/config.toml .npmrc .config/pip/pip.conf .pip/pip.conf \
    .config/uv/uv.toml .config/go/env";

/// Of a file of `key = value` lines, these keys are kept, and those set to a flag or a number.
const KEYS: &str = "registry cafile proxy https-proxy noproxy nodedir index-url extra-index-url \
    find-links trusted-host cert goproxy gosumdb gonosumdb goprivate goflags gotoolchain";
/// Of a TOML file, all is kept but the keys that start with these.
const SECRET_KEYS: [&str; 6] = [
    "env",
    "token",
    "secret",
    "password",
    "publish-",
    "credential",
];

/// Empty for a file that cannot be read as its tool would.
pub fn without_logins(name: &str, text: &str) -> String {
    if name.ends_with(".toml") {
        let mut settings = Value::Table(text.parse().unwrap_or_default());
        drop_logins(&mut settings);
        return toml::to_string(&settings).unwrap_or_default();
    }
    let mut is_kept = false;
    let kept = text.lines().filter(|line| {
        is_kept = match line.split_once('=') {
            // pip's values go on over indented lines.
            _ if line.starts_with([' ', '\t']) && name.ends_with(".conf") => is_kept,
            None => line.starts_with('['),
            Some((key, value)) => {
                let key = key.rsplit(':').next().unwrap_or(key).trim().to_lowercase();
                let is_plain =
                    value.trim().parse::<bool>().is_ok() || value.trim().parse::<u8>().is_ok();
                is_plain || KEYS.split_whitespace().any(|it| it == key)
            }
        };
        is_kept
    });
    kept.map(|line| without_users(line) + "\n").collect()
}

fn drop_logins(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_users(text),
        Value::Array(items) => items.iter_mut().for_each(drop_logins),
        Value::Table(table) => {
            table.retain(|key, _| !SECRET_KEYS.iter().any(|it| key.starts_with(it)));
            table.iter_mut().for_each(|(_, value)| drop_logins(value));
        }
        _ => {}
    }
}

/// With no name and password in its addresses.
fn without_users(text: &str) -> String {
    let mut parts = text.split("://");
    let first = parts.next().unwrap_or_default();
    let addresses = parts.map(|rest| {
        let host = rest.split(['/', ' ', ',']).next().unwrap_or_default();
        &rest[host.rfind('@').map_or(0, |at| at + 1)..]
    });
    Vec::from_iter([first].into_iter().chain(addresses)).join("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_their_registries_and_lose_their_logins() {
        let kept = "@shop:registry=https://own.example/@shop\nfund=false\n";
        let npm = format!("//own.example/:_authToken=k1\nkey=\"-----BEGIN k2\"\n{kept}");
        assert_eq!(without_logins(".npmrc", &npm), kept);
        let pip = "[global]\nextra-index-url =\n  https://me:k3@own.example/simple\n";
        assert_eq!(without_logins("pip.conf", pip), pip.replace("me:k3@", ""));
        let uv = "[[index]]\nurl = \"https://me:k4@own.example\"\n";
        assert_eq!(without_logins("uv.toml", uv), uv.replace("me:k4@", ""));
        let cargo = "[env]\nDB_PASS = 'k5'\n[registries.own]\ntoken = 'k6'\nindex = 'here'";
        assert_eq!(
            without_logins("config.toml", cargo),
            "[registries.own]\nindex = \"here\"\n"
        );
    }
}
