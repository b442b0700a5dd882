//! An editable install is a file of paths into the user's checkout.
//!
//! A workdir gets a venv of its own in place of the user's. It holds the same scripts and those
//! files with their paths moved, and reads every dependency from the user's. What is installed
//! into it goes no further.

use std::env;
use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr};

use super::TaskContext;
use super::places::{Places, Variables, is_venv};
use crate::git::remove;
use crate::process::{self, Cancel, Job};
use crate::store::stable_hash;

/// A larger file in `bin` is a program, and names no interpreter.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;
/// The kernel reads no more of a script's first line.
const MAX_SHEBANG: usize = 127;

fn active_venv() -> Option<PathBuf> {
    let on_path = || Some(which::which("python3").ok()?.parent()?.parent()?.to_owned());
    let named = env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    named.or_else(on_path).filter(|venv| is_venv(venv))
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

fn sites_of(venv: &Path) -> Vec<PathBuf> {
    let sites = children(&venv.join("lib")).map(|version| version.join("site-packages"));
    sites.filter(|site| site.is_dir()).collect()
}

/// The files through which a site finds code that lies elsewhere.
fn pointers_in(site: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(site).filter(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".pth") || name.contains("editable") && name.ends_with(".py")
    })
}

/// A pointer's text in pieces, of which those that start with a slash are paths.
fn pieces(text: &str) -> impl Iterator<Item = (&str, &str)> {
    const ENDS: [char; 4] = ['\n', '\r', '\'', '"'];
    (text.split_inclusive(ENDS)).map(|it| it.split_at(it.trim_end_matches(ENDS).len()))
}

fn with_paths_moved(places: &Places, text: &str) -> String {
    let moved = |(piece, end): (&str, &str)| match piece.starts_with('/') {
        true => places
            .moved(piece.as_ref())
            .map(|it| format!("{}{end}", it.display())),
        false => None,
    };
    (pieces(text).map(|it| moved(it).unwrap_or_else(|| [it.0, it.1].concat()))).collect()
}

/// The folders of the project, outside the workdir, that a site imports from.
fn roots_in(places: &Places, site: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for pointer in pointers_in(site) {
        let text = fs::read_to_string(&pointer).unwrap_or_default();
        let lines = text.lines().filter(|line| !line.starts_with("NAMESPACES"));
        for (piece, _) in lines.flat_map(pieces).filter(|it| it.0.starts_with('/')) {
            // A finder names each package, where a .pth file names the folder that holds them.
            let package = Path::new(piece.trim_end_matches("/__init__.py"));
            let is_finder = pointer.extension().is_some_and(|ending| ending == "py");
            let root = package.parent().filter(|_| is_finder).unwrap_or(package);
            roots.extend(places.in_project(root).map(|_| root.to_owned()));
        }
    }
    roots.dedup();
    roots
}

/// Writes the scripts and the pointers of the venv `from` into `to`.
fn mirror(places: &Places, from: &Path, to: &Path) -> Result<()> {
    let write = |file: &Path, text: &str| -> Result<()> {
        let copy = to.join(file.strip_prefix(from)?);
        remove(&copy)?;
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        fs::write(&copy, text)?;
        Ok(fs::set_permissions(copy, file.metadata()?.permissions())?)
    };
    fs::create_dir_all(to.join("bin"))?;
    for file in children(&from.join("bin")) {
        let is_small = |meta: fs::Metadata| meta.is_file() && meta.len() < MAX_SCRIPT_BYTES;
        let is_script = file.symlink_metadata().is_ok_and(is_small);
        match is_script.then(|| fs::read_to_string(&file)) {
            Some(Ok(script)) => write(&file, &with_venv_moved(&script, from, to))?,
            _ => {
                let link = to.join(file.strip_prefix(from)?);
                remove(&link)?;
                symlink(&file, link)?;
            }
        }
    }
    for pointer in sites_of(from).iter().flat_map(|site| pointers_in(site)) {
        let text = String::from_utf8_lossy(&fs::read(&pointer)?).into_owned();
        write(&pointer, &with_paths_moved(places, &text))?;
    }
    if from.join("lib64").is_symlink() && !to.join("lib64").is_symlink() {
        symlink("lib", to.join("lib64"))?;
    }
    // Last, because it is what makes the folder a venv.
    let config = from.join("pyvenv.cfg");
    write(&config, &fs::read_to_string(&config)?)
}

fn with_venv_moved(script: &str, from: &Path, to: &Path) -> String {
    let (from, to) = (from.to_string_lossy(), to.to_string_lossy());
    let script = script.replace(&*from, &to);
    match script.strip_prefix("#!").and_then(|it| it.split_once('\n')) {
        Some((python, rest))
            if python.starts_with(&*to) && (to.contains(' ') || python.len() > MAX_SHEBANG) =>
        {
            format!("#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n{rest}")
        }
        _ => script,
    }
}

/// Makes `to` a venv that reads its dependencies from the venv `from`.
fn overlay(places: &Places, from: &Path, to: &Path) -> Result<()> {
    let make = || -> Result<()> {
        remove(to)?;
        for site in sites_of(from) {
            let own = to.join(site.strip_prefix(from)?);
            fs::create_dir_all(&own)?;
            // Read before the others, which may import from there.
            fs::write(own.join("0-loopdeck.pth"), format!("{}\n", site.display()))?;
        }
        mirror(places, from, to)
    };
    make().wrap_err_with(|| format!("cannot make a venv like {}", from.display()))
}

/// For a venv in the workdir that is a link to another, or a copy of the user's.
pub fn adopt(places: &Places, venv: &Path) -> Result<()> {
    let own = places.workdir.join(venv);
    if own.is_symlink() {
        return overlay(places, &own.canonicalize()?, &own);
    }
    let users = places.context.checkout.as_ref().map(|it| it.join(venv));
    let activate = fs::read_to_string(own.join("bin/activate")).unwrap_or_default();
    let is_copy = |users: &PathBuf| {
        is_venv(users) && (activate.contains(&*users.to_string_lossy()) || leads_out(places, &own))
    };
    (users.filter(is_copy)).map_or(Ok(()), |users| mirror(places, &users, &own))
}

pub fn leads_out(places: &Places, venv: &Path) -> bool {
    (sites_of(venv).iter()).any(|site| !roots_in(places, site).is_empty())
}

/// The sites that commands reach and that no venv of ours stands in for: those of the system's or
/// conda's Python, and of a venv that a command names, or whose script is linked onto `PATH`.
fn other_sites(context: &TaskContext) -> Vec<PathBuf> {
    static OF_PYTHON: OnceLock<Vec<PathBuf>> = OnceLock::new();
    let (Some(checkout), policy) = (&context.checkout, &context.policy) else {
        return Vec::new();
    };
    let commands = [
        policy.gate.commands.join("\n"),
        policy.worktree.setup.join("\n"),
        policy.merge.gate.as_deref().unwrap_or_default().join("\n"),
    ]
    .join("\n");
    let in_checkout = [".venv", "venv"].into_iter();
    let mut venvs: Vec<PathBuf> = (in_checkout
        .filter(|it| commands.contains(&format!("/{it}/bin/"))))
    .map(|name| checkout.join(name))
    .collect();
    let words = commands.split(|c: char| c.is_whitespace() || "\"'".contains(c));
    let is_python = ["python", "pytest", "pip "]
        .iter()
        .any(|it| commands.contains(it))
        || ["pyproject.toml", "setup.py"]
            .iter()
            .any(|it| checkout.join(it).exists());
    if is_python {
        let programs = words
            .clone()
            .filter(|word| !word.contains('/'))
            .chain(["pytest"]);
        venvs.extend(programs.filter_map(venv_behind));
    }
    let named = words.filter_map(|word| word.split_once("/bin/"));
    venvs.extend(
        named
            .map(|it| it.0.into())
            .filter(|it: &PathBuf| it.is_absolute()),
    );
    let mut sites: Vec<PathBuf> = (venvs
        .iter()
        .filter(|it| is_venv(it))
        .flat_map(|it| sites_of(it)))
    .collect();
    if is_python && active_venv().is_none() {
        let ask =
            "import site; print(site.getusersitepackages(), *site.getsitepackages(), sep='\\n')";
        let job = Job::new(["python3", "-c", ask], checkout, Duration::from_secs(30));
        sites.extend_from_slice(OF_PYTHON.get_or_init(|| {
            let said = process::capture(job, &Cancel::never()).map(|ran| ran.stdout);
            let said = String::from_utf8_lossy(&said.unwrap_or_default()).into_owned();
            said.lines().map(PathBuf::from).collect()
        }));
    }
    sites
}

/// The environment whose Python a program on `PATH` starts, unless it is found in the active venv.
fn venv_behind(program: &str) -> Option<PathBuf> {
    let found = which::which(program).ok()?;
    let mut start = String::new();
    fs::File::open(&found)
        .ok()?
        .take(512)
        .read_to_string(&mut start)
        .ok()?;
    let (before, _) = start.strip_prefix("#!")?.split_once("/bin/python")?;
    let venv = before.rsplit(['\'', '"', '\n']).next()?;
    active_venv()
        .is_none_or(|active| !found.starts_with(active))
        .then(|| venv.into())
}

/// The user's own pointers, which `pip install -e` in a workdir could rewrite.
pub fn users_pointers(context: &TaskContext) -> Vec<PathBuf> {
    let in_checkout = (context.checkout.iter()).flat_map(|it| [it.join(".venv"), it.join("venv")]);
    let of_venvs = in_checkout
        .chain(active_venv())
        .flat_map(|it| sites_of(&it));
    let sites = of_venvs.chain(other_sites(context));
    sites.flat_map(|site| pointers_in(&site)).collect()
}

/// How commands in one workdir find Python and the project's code.
pub struct Setting {
    /// The active venv, and the one that stands in for it.
    venvs: Option<(PathBuf, PathBuf)>,
    /// To go in front of what other sites import from.
    roots: Vec<PathBuf>,
}

impl Setting {
    pub fn of(places: &Places) -> Result<Self> {
        let venvs = active_venv().map(|users| (users.clone(), substitute_venv(places, &users)));
        if let Some((users, own)) = venvs.as_ref().filter(|(_, own)| !is_venv(own)) {
            overlay(places, users, own)?;
        }
        let sites = other_sites(places.context).into_iter();
        let roots = sites.flat_map(|site| roots_in(places, &site));
        Ok(Self {
            venvs,
            roots: roots.filter_map(|root| places.moved(&root)).collect(),
        })
    }

    pub fn variables(&self) -> Variables {
        let own = self.venvs.iter().map(|(_, own)| own);
        let mut variables: Variables = own.map(|own| ("VIRTUAL_ENV".into(), own.into())).collect();
        if env::var_os("UV_PROJECT_ENVIRONMENT").is_some_and(|it| Path::new(&it).is_absolute()) {
            variables.push(("UV_PROJECT_ENVIRONMENT".into(), ".venv".into()));
        }
        variables
    }

    pub fn search_path(&self, name: &str, mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
        match (name, &self.venvs) {
            ("PATH", Some((users, own))) => {
                let old = folders.iter_mut().filter(|it| **it == users.join("bin"));
                old.for_each(|folder| *folder = own.join("bin"));
            }
            ("PYTHONPATH", _) => folders.extend(self.roots.iter().cloned()),
            _ => {}
        }
        folders
    }
}

fn substitute_venv(places: &Places, users: &Path) -> PathBuf {
    let name = stable_hash(users.as_os_str().as_encoded_bytes());
    // In the git folder, which a sandbox that can run git lets in.
    (places.context.pool().record(places.workdir, "venvs")).join(&name[..8])
}

/// The distributions that were installed into the venv that stands in for the user's.
pub fn installed(places: &Places) -> Vec<String> {
    let sites = active_venv()
        .into_iter()
        .flat_map(|users| sites_of(&substitute_venv(places, &users)));
    let name = |it: PathBuf| {
        Some(
            it.file_name()?
                .to_str()?
                .strip_suffix(".dist-info")?
                .to_owned(),
        )
    };
    sites
        .flat_map(|site| children(&site))
        .filter_map(name)
        .collect()
}

pub fn doubts(places: &Places) -> Vec<String> {
    let (mut doubts, mut sites) = (Vec::new(), other_sites(places.context));
    // `PYTHONPATH` only comes first, so a module that the task removed is still found behind it.
    for root in sites.iter().flat_map(|site| roots_in(places, site)) {
        let is_module = |it: &PathBuf| {
            it.extension().is_some_and(|ending| ending == "py") || it.join("__init__.py").exists()
        };
        let is_gone = |it: &PathBuf| places.moved(it).is_some_and(|moved| !moved.exists());
        let gone = children(&root).filter(is_module).find(is_gone);
        let lost = gone.or(places.moved(&root).is_none().then_some(root));
        doubts.extend(lost.map(|it| format!("Python finds {} there", it.display())));
    }
    let own_sites = active_venv().map_or_else(Vec::new, |users| {
        sites.extend(sites_of(&users));
        sites_of(&substitute_venv(places, &users))
    });
    let unmoved = own_sites.iter().flat_map(|site| roots_in(places, site));
    doubts.extend(unmoved.map(|it| format!("Python finds {} there", it.display())));
    for info in sites.iter().flat_map(|site| children(site)) {
        let name = info.file_name().unwrap_or_default();
        let is_replaced = own_sites.iter().any(|site| site.join(name).exists())
            || is_venv(&places.workdir.join(".venv"));
        if !is_replaced && is_plain_install(places, &info) {
            doubts.push(format!(
                "{} is installed from it, and not with `pip install -e`",
                name.to_string_lossy().trim_end_matches(".dist-info")
            ));
        }
    }
    doubts
}

/// Whether the distribution is a copy of the project's code as it once was.
fn is_plain_install(places: &Places, info: &Path) -> bool {
    let text = fs::read(info.join("direct_url.json")).unwrap_or_default();
    let origin: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
    let url = origin["url"].as_str().unwrap_or_default();
    let path = url.strip_prefix("file://").map(|it| it.replace("%20", " "));
    origin["dir_info"].is_object()
        && origin["dir_info"]["editable"] != true
        && path.is_some_and(|path| places.moved(path.as_ref()).is_some())
}
