//! The variables that an agent's shell gets.

use std::ffi::OsString;

use muleteer_sandbox::INSIDE_A_STEP;

/// Names, and prefixes with a `*`: the session, proxies, certificates, and then toolchains.
const ALLOWED: &str = "CI COLORTERM HOME HOSTNAME LANG LANGUAGE LC_* LOGNAME PATH SHELL TEMP TERM TMP TMPDIR TZ \
    USER XDG_CACHE_HOME XDG_CONFIG_* XDG_DATA_* XDG_STATE_HOME \
    ALL_PROXY FTP_PROXY HTTPS_PROXY HTTP_PROXY NO_PROXY \
    CURL_CA_BUNDLE REQUESTS_CA_BUNDLE SSL_CERT_* \
    ANDROID_* AR ASDF_* BUNDLE_* BUN_* CARGO_* CC CCACHE_* CFLAGS CGO_* CLASSPATH CMAKE_* COMPOSER_* CONDA_* \
    COREPACK_* CPATH CPLUS_INCLUDE_PATH CPPFLAGS CXX CXXFLAGS C_INCLUDE_PATH DENO_* DEVELOPER_DIR DOTNET_* \
    DYLD_* EMAIL FNM_* GEM_* GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_* GIT_EXEC_PATH GIT_SSL_* GO111MODULE \
    GOARCH GOBIN GOCACHE GOENV GOFLAGS GOINSECURE GOMODCACHE GONOPROXY GONOSUMDB GOOS GOPATH GOPRIVATE GOPROXY \
    GOROOT GOSUMDB GOTOOLCHAIN GRADLE_* HEX_* HF_ENDPOINT HF_HOME HOMEBREW_* JAVA_* JDK_* LDFLAGS \
    LD_LIBRARY_PATH LIBCLANG_PATH LIBRARY_PATH M2_HOME MACOSX_* MAKEFLAGS MAMBA_* MANPATH MAVEN_* MISE_* MIX_* \
    NIX_* NODE_* NPM_CONFIG_* NUGET_* NVM_* OPENSSL_* PERL5LIB PIPENV_* PIPX_* PIP_* PKG_CONFIG_* PLAYWRIGHT_* \
    PNPM_* POETRY_* PYENV_* PYTHON* RBENV_* RUBY* RUST* SCCACHE_* SDKMAN_* SDKROOT UV_* VIRTUAL_ENV VOLTA_* YARN_*";

/// The allowed ones among `variables`, and the variable that marks a shell as a step's.
pub(crate) fn allowed(mut variables: Vec<(OsString, OsString)>) -> Vec<(OsString, OsString)> {
    variables.retain(|(name, _)| {
        let name = name.to_string_lossy().to_uppercase();
        ALLOWED.split(' ').any(|entry| {
            entry.strip_suffix('*').map_or(name == entry, |start| name.starts_with(start))
        })
    });
    // Git uses `EMAIL` only where no identity is set, and a step may not set one.
    if !variables.iter().any(|(name, _)| name == "EMAIL") {
        variables.push(("EMAIL".into(), "muleteer@localhost".into()));
    }
    variables.push((INSIDE_A_STEP.into(), "1".into()));
    variables
}
