# The .deb and the .rpm. scripts/package runs nfpm in a folder that holds what the paths below name.
name: dispatch
arch: ${PACKAGE_ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: devel
priority: optional
maintainer: Dispatch maintainers <maintainers@users.noreply.dispatch.example>
homepage: https://github.com/dispatch/dispatch
description: |
  Runs coding agents durably, each in its own sandbox and worktree
  Dispatch is a server, a command line and a web console. It comes with its
  own Temporal server. Run "dispatch demo" to see it work without an API key.

overrides:
  deb:
    depends: [bash, bubblewrap, ca-certificates, git, passwd]
    recommends: [git-lfs, openssh-client]
  rpm:
    depends: [bash, bubblewrap, ca-certificates, git-core, /usr/sbin/useradd]
    recommends: [git-lfs, openssh-clients]

# /var/lib/dispatch and /etc/dispatch.env are not listed: after-install makes them, so no package manager ever deletes them.
contents:
  - { src: bin/*, dst: /usr/bin/ }
  - { src: dispatchd.service, dst: /usr/lib/systemd/system/dispatchd.service }
  - { dst: /usr/share/dispatch, type: dir }
  - { src: doc/deploy/apparmor/dispatchd, dst: /usr/share/dispatch/apparmor-profile }
  - { src: doc, dst: /usr/share/doc/dispatch, type: tree }
  - { src: completions/dispatch.bash, dst: /usr/share/bash-completion/completions/dispatch }
  - { src: completions/dispatch.fish, dst: /usr/share/fish/vendor_completions.d/dispatch.fish }
  - { src: completions/_dispatch, dst: /usr/share/zsh/vendor-completions/_dispatch, packager: deb }
  - { src: completions/_dispatch, dst: /usr/share/zsh/site-functions/_dispatch, packager: rpm }

scripts:
  postinstall: doc/deploy/packages/after-install
  preremove: doc/deploy/packages/before-remove
  postremove: doc/deploy/packages/after-remove

deb:
  triggers:
    # Runs after-install again when AppArmor is installed or upgraded, as on the way from Ubuntu 22.04 to 24.04.
    interest_noawait: [/etc/apparmor.d/abi]

rpm:
  buildhost: localhost
  requires:
    post: [/usr/sbin/useradd]
