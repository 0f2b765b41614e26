// Package packaging holds the systemd unit, the dashboard, the examples and
// build.sh, which makes packages of them. Its only Go code is their tests.
package packaging
