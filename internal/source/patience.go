package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

const (
	// attempts bounds the tries of one request that fails for the moment, and of one list whose token expires.
	attempts = 3
	pause    = 200 * time.Millisecond
	// A read stalls if it times out, or fails after longWait. After mostStalls, no more reads are made.
	longWait   = 5 * time.Second
	mostStalls = 2

	forbidden        = "forbidden"
	timedOut         = "timed out"
	connectionFailed = "the connection failed"
)

var errGivenUp = errors.New("not asked, as the server had stopped answering")

// timedTransport limits each exchange with the server. It lies beneath the client's login and its
// waits for Retry-After, so neither counts, as they would towards the timeout of a rest.Config.
type timedTransport struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (t timedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(request.Context(), t.timeout)
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	// Who waits no longer than this for an answer does not wait longer to ask again.
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	if float64(seconds) > t.timeout.Seconds() {
		response.Header.Del("Retry-After")
	}
	response.Body = timedBody{response.Body, cancel}
	return response, nil
}

type timedBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b timedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

// stalls counts how often the server has kept the user waiting in vain.
type stalls struct {
	mutex  sync.Mutex
	count  int
	latest time.Time
}

// add counts reads that waited side by side as one.
func (s *stalls) add(started time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if started.After(s.latest) {
		s.count, s.latest = s.count+1, time.Now()
	}
}

func (s *stalls) tooMany() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.count >= mostStalls
}

// body sends a read. The client itself follows Retry-After, up to ten times.
func (l *Live) body(request *rest.Request) ([]byte, error) {
	if l.stalls.tooMany() {
		return nil, errGivenUp
	}
	started := time.Now()
	result := request.Do(l.ctx)
	for try := 1; try < attempts && mayPass(result.Error()); try++ {
		time.Sleep(pause)
		result = request.MaxRetries(0).Do(l.ctx)
	}
	err := result.Error()
	refused := err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsResourceExpired(err)
	if !refused && (reason(err) == timedOut || time.Since(started) > longWait) {
		l.stalls.add(started)
	}
	body, _ := result.Raw()
	return body, err
}

// mayPass reports whether a failure is of a sort that the next try often does not meet.
func mayPass(err error) bool {
	return err != nil && (reason(err) == connectionFailed || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err))
}

func reason(err error) string {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	network, _ := errors.AsType[net.Error](err)
	switch {
	case apierrors.IsForbidden(err):
		return forbidden
	case apierrors.IsUnauthorized(err):
		return "the server answered 401, so it refuses your credentials"
	case errors.Is(err, errGivenUp):
		return err.Error()
	case apierrors.IsTimeout(err), errors.Is(err, context.DeadlineExceeded), network != nil && network.Timeout():
		return timedOut
	case errors.Is(err, context.Canceled):
		return "interrupted"
	case answered:
		return "the server answered " + strconv.Itoa(int(status.ErrStatus.Code))
	}
	return connectionFailed
}

// Failure returns the first request that failed for another cause than a lack of rights, or nil.
// Missing rights are the same on each run. After any other failure, an answer says nothing of the cluster.
func (l *Live) Failure() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.failure
}

func (l *Live) noteFailure(request, reason string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.failure == nil && reason != forbidden {
		l.failure = fmt.Errorf("the cluster failed %s: %s", request, reason)
	}
}
