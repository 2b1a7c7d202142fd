package rpc

import (
	"fmt"
	"reflect"
	"sync"
)

// maxDepth bounds how lists, maps and optionals nest, which a recursive type leaves to the peer.
const maxDepth = 100

var errTooDeep = fmt.Errorf("values nest more than %d deep", maxDepth)

// Raw is a whole body that is passed as it is, for programs that do not know its type. It cannot be part
// of another type.
type Raw []byte

var (
	rawType  = reflect.TypeFor[Raw]()
	verdicts sync.Map // from each reflect.Type to its error, or nil
)

// checkType refuses a type that cannot be a body, so that encoding and decoding meet no other.
func checkType(t reflect.Type) error {
	if t == rawType {
		return nil
	}
	verdict, known := verdicts.Load(t)
	if !known {
		verdict = checkPart(t, map[reflect.Type]bool{})
		verdicts.Store(t, verdict)
	}
	err, _ := verdict.(error)
	return err
}

func checkPart(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	seen[t] = true
	switch kind := t.Kind(); {
	case t == rawType:
		return fmt.Errorf("%v can only be a whole body", t)
	case kind == reflect.String || width(kind) > 0:
		return nil
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Pointer:
		return checkPart(t.Elem(), seen)
	case kind == reflect.Map:
		if holdsPointer(t.Key()) {
			return fmt.Errorf("the keys of %v hold a pointer", t)
		}
		if err := checkPart(t.Key(), seen); err != nil {
			return err
		}
		return checkPart(t.Elem(), seen)
	case kind == reflect.Struct:
		for field := range t.Fields() {
			if !field.IsExported() {
				return fmt.Errorf("field %s of %v is not exported", field.Name, t)
			}
			if err := checkPart(field.Type, seen); err != nil {
				return fmt.Errorf("field %s of %v: %w", field.Name, t, err)
			}
		}
		return nil
	case kind == reflect.Int || kind == reflect.Uint:
		return fmt.Errorf("%v has no fixed width; use %v32 or %[2]v64", t, kind)
	}
	return fmt.Errorf("%v has no encoding", t)
}

func holdsPointer(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return holdsPointer(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsPointer(field.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Pointer
}

// width returns a scalar's size on the wire, and zero for any other kind.
func width(kind reflect.Kind) int {
	switch kind {
	case reflect.Bool, reflect.Int8, reflect.Uint8:
		return 1
	case reflect.Int16, reflect.Uint16:
		return 2
	case reflect.Int32, reflect.Uint32, reflect.Float32:
		return 4
	case reflect.Int64, reflect.Uint64, reflect.Float64:
		return 8
	}
	return 0
}

// minimumSize is what the protocol takes an element to need, when it judges a count.
func minimumSize(t reflect.Type) int {
	switch t.Kind() {
	case reflect.String, reflect.Slice, reflect.Map:
		return 4
	case reflect.Pointer, reflect.Struct:
		return 1
	case reflect.Array:
		return t.Len() * minimumSize(t.Elem())
	}
	return width(t.Kind())
}
