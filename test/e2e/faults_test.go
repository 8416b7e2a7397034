//go:build e2e

package e2e

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// fault handles a request in place of the API server, which next stands for.
type fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// behind returns the cluster as seen through a proxy on loopback, with an administrator's rights.
func (c *controlPlane) behind(handle fault) *controlPlane {
	proxy := httputil.NewSingleHostReverseProxy(must[*url.URL](c.t)(url.Parse(c.server)))
	proxy.Transport = must[http.RoundTripper](c.t)(rest.TransportFor(c.restConfig()))
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Accept-Encoding")
		handle(w, r, proxy)
	}))
	c.t.Cleanup(server.Close)
	config := c.config("admin")
	config.Clusters["lab"], config.AuthInfos["user"] = &clientcmdapi.Cluster{Server: server.URL}, &clientcmdapi.AuthInfo{}
	return c.with("proxy-"+strings.ReplaceAll(c.t.Name(), "/", "-"), config)
}

// startTunnel is an HTTP proxy that connects every client to the one given address.
func startTunnel(t *testing.T, address string) (proxyURL string, used *atomic.Bool) {
	used = &atomic.Bool{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		upstream, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			used.Store(true)
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, upstream) }()
			_, _ = io.Copy(upstream, client)
			_ = client.Close()
		}
		_ = upstream.Close()
	}))
	t.Cleanup(server.Close)
	return server.URL, used
}

// requests runs a command line and returns what it sent.
func (c *controlPlane) requests(code int, stdin, line string) (sent []string) {
	var mutex sync.Mutex
	c.behind(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mutex.Lock()
		sent = append(sent, r.Method+" "+r.URL.RequestURI())
		mutex.Unlock()
		next.ServeHTTP(w, r)
	}).run(code, stdin, line)
	mutex.Lock()
	defer mutex.Unlock()
	return slices.Sorted(slices.Values(sent))
}

func onlyReads(t *testing.T, c *controlPlane) {
	const secret = "\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s3, namespace: ml}, stringData: {key: new}}"
	counts := map[string]int{}
	for line, code := range map[string]int{
		explainTrain: 0, "gpupolicy explain pods -A": 0, "gpupolicy explain deployment/train -n ml": 0, "gpupolicy explain secret/s3 -n ml": 2,
		"gpupolicy explain -f -": 0, "gpupolicy diff -f -": 1, "gpupolicy check -f -": 1, "gpupolicy snapshot -A": 0,
		"gpupolicy diff --upgrade fluid=main -A": 0,
	} {
		sent := c.requests(code, serve+secret, line)
		counts[line] = len(sent)
		for i, request := range sent {
			if !strings.HasPrefix(request, "GET ") || strings.Contains(request, "/secrets") || (i > 0 && request == sent[i-1]) {
				t.Errorf("%s sent %s, which is no read, reads a Secret, or is a repeat", line, request)
			}
		}
	}
	if one, all := counts[explainTrain], counts["gpupolicy explain pods -A"]; all > one || one == 0 {
		t.Errorf("all pods took %d requests, and one took %d", all, one)
	}
	if sent := c.requests(1, serve, "gpupolicy diff --local --assume fluid=main -f examples/fluid/train.yaml"); len(sent) > 0 {
		t.Errorf("--local sent %v", sent)
	}
}

func status(w http.ResponseWriter, code int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "1")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"`+reason+`","code":`+strconv.Itoa(code)+`}`)
}

// onSecondPage cuts the list of nodes into pages of two, and breaks the second page the given number of times.
func onSecondPage(times int64, broken fault) fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		query := r.URL.Query()
		if r.URL.Path == "/api/v1/nodes" {
			query.Set("limit", "2")
			r.URL.RawQuery = query.Encode()
			if query.Has("continue") && seen.Add(1) <= times {
				broken(w, r, next)
				return
			}
		}
		next.ServeHTTP(w, r)
	}
}

func answering(code int, reason string) fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { status(w, code, reason) }
}

func cutHalfway(w http.ResponseWriter, r *http.Request, next http.Handler) {
	whole := httptest.NewRecorder()
	next.ServeHTTP(whole, r)
	w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
	w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// undiscoverable lists a group but fails all else under it, as an aggregated API that is down does.
func undiscoverable(group string) fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.URL.Path, "/apis/"+group+"/") {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		// Aggregated discovery would answer for all groups at once, from the server's cache.
		if r.URL.Path == "/apis" || r.URL.Path == "/api" {
			r.Header.Set("Accept", "application/json")
		}
		next.ServeHTTP(w, r)
	}
}

func survivesFaults(t *testing.T, c *controlPlane) {
	const always = 1000
	whole := c.run(0, "", explainTrain).stdout
	for name, tc := range map[string]struct {
		fault  fault
		unread string
	}{
		"pages":                {fault: onSecondPage(0, nil)},
		"expired token":        {fault: onSecondPage(1, answering(http.StatusGone, "Expired"))},
		"too many requests":    {fault: onSecondPage(1, answering(http.StatusTooManyRequests, "TooManyRequests"))},
		"cut once":             {fault: onSecondPage(1, cutHalfway)},
		"cut always":           {onSecondPage(always, cutHalfway), "nodes (the connection failed)"},
		"token always expires": {onSecondPage(always, answering(http.StatusGone, "Expired")), "nodes (the server answered 410)"},
		"server error":         {onSecondPage(always, answering(http.StatusInternalServerError, "InternalError")), "nodes (the server answered 500)"},
		"no answer":            {onSecondPage(always, hang), "nodes (timed out)"},
	} {
		t.Run(name, func(t *testing.T) {
			answer := c.in(t).behind(tc.fault).run(0, "", explainTrain+" --request-timeout 5s")
			if tc.unread == "" && (answer.stdout != whole || strings.Contains(answer.stderr, "Could not read")) {
				t.Errorf("want the whole answer, got %s", answer)
			} else if tc.unread != "" {
				expect(t, answer.stderr, tc.unread)
				// The first page has a100-1 and cpu-1.
				forbid(t, answer.stdout, "no node has", "a100-1", "cpu-1")
			}
		})
	}
	if answer := c.behind(undiscoverable("autoscaling")).run(0, "", explainTrain); answer.stdout != whole {
		t.Errorf("with a broken API that nothing needs: %s", answer)
	}
	answer := c.behind(undiscoverable("data.fluid.io")).run(0, serve, "gpupolicy explain -f -")
	expect(t, answer.firstLine(), "Dataset ml/imagenet, which could not be read (discovery of its API group failed)")
}

func stopsOnInterrupt(t *testing.T, c *controlPlane) {
	waiting := make(chan bool, 1)
	cmd := c.behind(onSecondPage(1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		waiting <- true
		hang(w, r, next)
	})).command(strings.Fields(explainTrain + " --request-timeout 1h")...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	check(t, cmd.Start())
	<-waiting
	check(t, cmd.Process.Signal(os.Interrupt))
	if err := cmd.Wait(); err == nil || cmd.ProcessState.ExitCode() != 130 || output.Len() > 0 {
		t.Errorf("want exit 130 and no answer from a read that was cut off, got %v:\n%s", err, &output)
	}
}
