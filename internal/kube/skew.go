package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	stdsync "sync"
	"time"

	"github.com/hashicorp/go-version"

	"github.com/hook-sync/hook-sync/internal/report"
)

// ServerVersion asks one API server for its version.
func ServerVersion(ctx context.Context, client *Client) (string, error) {
	var info struct {
		GitVersion string `json:"gitVersion"`
	}
	if err := client.JSON(ctx, http.MethodGet, "/version", nil, &info); err != nil {
		return "", err
	}
	if info.GitVersion == "" {
		return "", errors.New("its answer to /version names no version")
	}
	return report.Clip(info.GitVersion, 64), nil
}

// SampleVersions asks over n connections, since one connection reaches one server. They
// are open together, or a balancer that counts connections would always pick
// the same. It returns the distinct versions, and an error for each failure.
func SampleVersions(ctx context.Context, credentials *Credentials, n int) (versions []string, failures []error) {
	versions, failures = make([]string, n), make([]error, n)
	var group stdsync.WaitGroup
	for i := range n {
		client, err := Connect(credentials)
		if failures[i] = err; err != nil {
			continue
		}
		defer client.Close()
		group.Go(func() { versions[i], failures[i] = ServerVersion(ctx, client) })
	}
	group.Wait()
	slices.Sort(versions)
	return slices.DeleteFunc(slices.Compact(versions), func(v string) bool { return v == "" }),
		slices.DeleteFunc(failures, func(err error) bool { return err == nil })
}

// SkewWarnings is the quick look before a restart. It gives up after a second, and
// says nothing about what it could not find out.
func SkewWarnings(ctx context.Context, credentials *Credentials, kubelet string) (warnings []string) {
	ctx, cancel := context.WithTimeout(ctx, FixedTimeout(time.Second))
	defer cancel()
	servers, _ := SampleVersions(ctx, credentials, 4)
	for _, f := range CheckSkew(kubelet, servers) {
		if f.Status.Bad() {
			warnings = append(warnings, "version skew: "+f.String())
		}
	}
	return warnings
}

// release is a version, of which the policy looks only at the major and minor.
type release struct {
	text         string
	major, minor int
}

var dottedNumbers = regexp.MustCompile(`^v?\d+\.\d+`)

// parseRelease ignores a vendor's suffix, as in "v1.31.2-eks-7f9249a" and "1.28+".
func parseRelease(text string) (release, bool) {
	v, err := version.NewVersion(dottedNumbers.FindString(strings.TrimSpace(text)))
	if err != nil {
		return release{}, false
	}
	return release{text, v.Segments()[0], v.Segments()[1]}, true
}

func compareReleases(a, b release) int {
	return cmp.Or(cmp.Compare(a.major, b.major), cmp.Compare(a.minor, b.minor))
}

// within reports whether newer is at most so many minor versions ahead of r.
func (r release) within(minors int, newer release) bool {
	return r.major == newer.major && newer.minor-r.minor <= minors
}

// CheckSkew applies Kubernetes's version skew policy, and gives at least one finding.
// kubelet is empty if it is not known.
func CheckSkew(kubelet string, servers []string) (findings []report.Finding) {
	var known []release
	for _, text := range servers {
		if r, ok := parseRelease(text); ok {
			known = append(known, r)
		} else {
			findings = append(findings, report.Skip.Because("cannot parse the API server's version %q", text))
		}
	}
	if len(known) == 0 {
		return append(findings, report.Skip.Because("no API server's version is known"))
	}
	oldest, newest, all := slices.MinFunc(known, compareReleases), slices.MaxFunc(known, compareReleases), strings.Join(servers, ", ")
	const advice = "upgrade the server at %s, or take it out of the load balancer. It can cause Forbidden errors that come and go: " +
		"do not fix those by giving nodes more rights"
	switch {
	case !oldest.within(1, newest):
		findings = append(findings, report.Fail.Because("the API servers behind this address are more than 1 minor version apart: %s", all).Then(advice, oldest.text))
	case compareReleases(oldest, newest) != 0:
		findings = append(findings, report.Warn.Because("the API servers behind this address differ: %s", all).Then(advice, oldest.text))
	}

	node, ok := parseRelease(kubelet)
	lag := 3
	if compareReleases(node, release{major: 1, minor: 25}) < 0 {
		lag = 2
	}
	switch {
	case kubelet == "":
		return append(findings, report.Skip.Because("the kubelet's version is not known (API server: %s)", all))
	case !ok:
		return append(findings, report.Skip.Because("cannot parse the kubelet's version %q", kubelet))
	case compareReleases(node, oldest) > 0:
		return append(findings, report.Fail.Because("the kubelet is newer than an API server: %s against %s", kubelet, oldest.text).
			Then("upgrade every API server first, or downgrade this node to %d.%d", oldest.major, oldest.minor))
	case !node.within(lag, newest):
		return append(findings, report.Fail.Because("the kubelet is more than %d minor versions older than an API server: %s against %s", lag, kubelet, newest.text).
			Then("drain this node and upgrade its kubelet"))
	}
	return append(findings, report.OK.Because("kubelet %s; API server %s", kubelet, all))
}
