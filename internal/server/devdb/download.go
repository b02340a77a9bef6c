package devdb

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

var downloads = map[int]embedded.PostgresVersion{
	anyMajor: embedded.V18, 18: embedded.V18, 17: embedded.V17, 16: embedded.V16, 15: embedded.V15,
}

// installers put the programs where [installed] looks.
const installers = "`apt install postgresql`, `brew install postgresql@18` or `conda install -c conda-forge postgresql`"

// download returns programs from the cache, to which it first fetches them if it must.
func download(ctx context.Context, major int) (programs, error) {
	version, ok := downloads[major]
	if !ok {
		return programs{}, fmt.Errorf("the kept data is of PostgreSQL %d, which is not installed: install it, or choose another directory", major)
	}
	var provider embedded.DownloadProvider
	if os.Geteuid() == 0 {
		provider.CacheDir = "/var/cache/sluice" // The server's user may not enter root's own cache.
	}
	found, err := acquire(ctx, provider, version, os.Stderr)
	if err != nil {
		return found, fmt.Errorf("none is installed, and %w; install PostgreSQL %d or later (%s), or name its bin directory in %s", err, oldestMajor, installers, BinEnv)
	}
	for dir := found.bin; provider.CacheDir != "" && dir != filepath.Dir(provider.CacheDir); dir = filepath.Dir(dir) {
		if err := os.Chmod(dir, 0o755); err != nil {
			return found, err
		}
	}
	return found, nil
}

func acquire(ctx context.Context, provider embedded.DownloadProvider, version embedded.PostgresVersion, progress io.Writer) (programs, error) {
	if err := checkLibc(ctx); err != nil {
		return programs{}, err
	}
	// The library's own client allows two minutes, which a slow line needs more than.
	provider.Client = &http.Client{Timeout: 30 * time.Minute, Transport: meter{"PostgreSQL " + string(version), progress}}
	got, err := provider.Acquire(ctx, embedded.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return programs{}, fmt.Errorf("the download ended with: %w", err)
	}
	found := programs{bin: filepath.Join(got.Dir, "bin"), release: got.Release}
	return found, checkRuns(ctx, found.bin)
}

// oldestGlibc is the minor version of glibc 2 that the downloads are built for.
const oldestGlibc = 36

// checkLibc saves a download that could not run. A system without glibc gives no answer, and is left to [checkRuns].
func checkLibc(ctx context.Context) error {
	answer, _ := exec.CommandContext(ctx, "getconf", "GNU_LIBC_VERSION").Output()
	var minor int
	if _, err := fmt.Sscanf(string(answer), "glibc 2.%d", &minor); err == nil && minor < oldestGlibc {
		return fmt.Errorf("the download needs glibc 2.%d where this system has 2.%d", oldestGlibc, minor)
	}
	return nil
}

func checkRuns(ctx context.Context, bin string) error {
	if out, err := exec.CommandContext(ctx, filepath.Join(bin, "postgres"), "--version").CombinedOutput(); err != nil {
		return fmt.Errorf("the download, which on Linux needs glibc 2.%d or musl 1.2.4, does not run here: %w: %q", oldestGlibc, err, out)
	}
	return nil
}

// A meter is an HTTP transport that tells how far each download has come. It writes whole
// lines, one for each tenth, which suit a log as well as a terminal.
type meter struct {
	what string
	out  io.Writer
}

func (m meter) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Response == nil { // It is not a redirect.
		fmt.Fprintf(m.out, "downloading %s from %s\n", m.what, request.URL.Host)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusOK && response.ContentLength > 0 {
		response.Body = &meteredBody{ReadCloser: response.Body, out: m.out, size: response.ContentLength}
	}
	return response, err
}

type meteredBody struct {
	io.ReadCloser
	out        io.Writer
	size, read int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	before := 10 * b.read / b.size
	b.read += int64(n)
	if tenths := 10 * b.read / b.size; tenths > before {
		fmt.Fprintf(b.out, "%3d%% of %.0f MB\n", 10*tenths, float64(b.size)/1e6)
	}
	return n, err
}
