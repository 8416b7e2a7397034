// Package manifest turns files into the objects that kubectl would submit, and
// finds the file and line of a field on demand.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Source is a place in a file. Lines count from 1; 0 means the file as a whole.
type Source struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

// String returns "file:line", or "file" without a line.
func (s Source) String() string {
	if s.Line == 0 {
		return s.File
	}
	return s.File + ":" + strconv.Itoa(s.Line)
}

// Object is one object of a file. Its integers are int64 and its other numbers float64.
type Object struct {
	*unstructured.Unstructured
	// Source is the first line of the object's own content.
	Source Source
	// Warnings name what kubectl would silently drop or override.
	Warnings []Warning
	// Found is nil if the object's file was named.
	Found *Found

	document *document
	item     int // Counts from 1 among the items of document; 0 if the object is all of it.
	// base is the object as document has it, if a tool has changed it since.
	base map[string]any
}

// Rebuilt returns what a tool such as kustomize made of the object. A field
// that the tool left alone keeps its line; any other has the object's first line.
func (o *Object) Rebuilt(built *unstructured.Unstructured) *Object {
	return &Object{Unstructured: built, Source: o.Source, document: o.document, item: o.item, base: o.Object}
}

// Warning is a part of a file that is accepted, but not as its author meant.
type Warning struct {
	Field        string
	Line         int
	Message, Fix string

	ofPlaceholder bool
}

// Error is a part of the input that cannot be read. It never holds a Secret's values.
type Error struct {
	Source  Source `json:"source,omitzero"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Quote is the source line, if it is safe to show.
	Quote string `json:"-"`
}

// Error returns "file:line: message".
func (e *Error) Error() string {
	if e.Source.File == "" {
		return e.Message
	}
	return e.Source.String() + ": " + e.Message
}

// Read returns the objects of one file in order, with Lists replaced by their items.
// A broken document does not hide the others. Objects share the maps and lists that they
// repeat, so copy one before you change it other than with its own setters.
func Read(name string, r io.Reader) ([]*Object, []*Error) {
	text, err := readText(name, r)
	if err != nil {
		return nil, []*Error{err}
	}
	all := decodeAll(split(name, text), func(d *document) batch[packedObject] { return decode(d, pack) })
	var objects []*Object
	for _, each := range all.objects {
		objects = append(objects, each.unpack())
	}
	return objects, all.errors
}

// ReadFile is Read for a path.
func ReadFile(name string) ([]*Object, []*Error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, []*Error{PathError(name, err)}
	}
	defer func() { _ = file.Close() }()
	return Read(name, file)
}

// readText returns the content of r as UTF-8. Invalid bytes stay, for their document to report.
func readText(name string, r io.Reader) ([]byte, *Error) {
	// A repository has thousands of small files, and a buffer for each would outweigh them all.
	const largestBuffer = 64 << 10
	size := sizeOf(r)
	buffered := bufio.NewReaderSize(r, int(min(cmp.Or(size, largestBuffer), largestBuffer)))
	text, err := readAll(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), size)
	if err != nil {
		return nil, PathError(name, err)
	}
	if bytes.IndexByte(text[:min(len(text), 4)], 0) >= 0 {
		return nil, &Error{
			Source:  Source{name, 1},
			Message: "the file has NUL bytes: it is UTF-16 without a byte-order mark, UTF-32, or not text",
			Fix:     "save it as UTF-8",
		}
	}
	return text, nil
}

func sizeOf(r io.Reader) int64 {
	if text, ok := r.(*bytes.Reader); ok {
		return text.Size()
	}
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

// readAll allocates once if the size is known.
func readAll(r io.Reader, size int64) ([]byte, error) {
	if size == 0 {
		return io.ReadAll(r)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := buffer.ReadFrom(r)
	return buffer.Bytes(), err
}

// PathError is the error for a file or directory that cannot be read.
func PathError(name string, err error) *Error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return &Error{Source: Source{File: name}, Message: "cannot be read: " + err.Error()}
}

// A batch is what some documents come to. T is what the caller keeps of an object.
type batch[T any] struct {
	objects []T
	errors  []*Error
	header  map[string]any // The first List, without its items.
	loss    *Error         // The first warning that whole objects are dropped.
	torn    bool           // A document refers to, or runs on into, text outside it.
}

func (b *batch[T]) add(next batch[T]) {
	b.objects = append(b.objects, next.objects...)
	b.errors = append(b.errors, next.errors...)
	b.torn = b.torn || next.torn
	if b.header == nil {
		b.header = next.header
	}
	if b.loss == nil {
		b.loss = next.loss
	}
}

// decodeAll works on every core, and keeps the order of the documents.
func decodeAll[T any](documents []*document, decode func(*document) batch[T]) (all batch[T]) {
	if len(documents) == 1 {
		return decode(documents[0])
	}
	batches := make([]batch[T], len(documents))
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(documents)) {
		workers.Go(func() {
			for i := taken.Add(1) - 1; i < int64(len(documents)); i = taken.Add(1) - 1 {
				batches[i] = decode(documents[i])
			}
		})
	}
	workers.Wait()
	for _, next := range batches {
		all.add(next)
	}
	return all
}
