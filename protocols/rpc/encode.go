package rpc

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"slices"
)

// Marshal encodes a body. These types travel, and nest freely:
//
//   - bool, string, and the integers and floats of a fixed width, so not int or uint
//   - slices, arrays and maps; a map is written in the order of its keys, which may hold no pointer
//   - pointers, as optional values; so pass a struct itself, and not its address
//   - structs whose fields are all exported, in their order
func Marshal(value any) ([]byte, error) {
	if value == nil {
		return nil, errors.New("nil has no encoding")
	}
	return appendBody(nil, reflect.ValueOf(value))
}

func appendBody(b []byte, v reflect.Value) ([]byte, error) {
	if v.Type() == rawType {
		return append(b, v.Bytes()...), nil
	}
	if err := checkType(v.Type()); err != nil {
		return nil, err
	}
	e := encoder{out: b}
	e.value(v, 0)
	if e.err != nil {
		return nil, e.err
	}
	return e.out, nil
}

// An encoder writes nothing of use after its first error.
type encoder struct {
	out []byte
	err error
}

func (e *encoder) value(v reflect.Value, depth int) {
	if depth > maxDepth {
		e.err = errTooDeep
	}
	if e.err != nil {
		return
	}
	switch v.Kind() {
	case reflect.String:
		e.count(v.Len())
		e.out = append(e.out, v.String()...)
	case reflect.Slice:
		e.count(v.Len())
		if v.Type().Elem().Kind() == reflect.Uint8 {
			e.out = append(e.out, v.Bytes()...)
		} else {
			e.elements(v, depth+1)
		}
	case reflect.Array:
		e.elements(v, depth)
	case reflect.Map:
		e.pairs(v, depth+1)
	case reflect.Pointer:
		e.number(bit(!v.IsNil()), 1)
		if !v.IsNil() {
			e.value(v.Elem(), depth+1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			e.value(v.Field(i), depth)
		}
	default:
		e.number(scalarBits(v), width(v.Kind()))
	}
}

func (e *encoder) number(bits uint64, width int) {
	e.out = binary.LittleEndian.AppendUint64(e.out, bits)[:len(e.out)+width]
}

func (e *encoder) count(n int) {
	if n > maxCount {
		e.err = errTooMany
	}
	e.number(uint64(n), 4)
}

func (e *encoder) elements(v reflect.Value, depth int) {
	for i := range v.Len() {
		e.value(v.Index(i), depth)
	}
}

func (e *encoder) pairs(v reflect.Value, depth int) {
	type pair struct{ key, value reflect.Value }
	pairs := make([]pair, 0, v.Len())
	for entry := v.MapRange(); entry.Next(); {
		pairs = append(pairs, pair{entry.Key(), entry.Value()})
	}
	slices.SortFunc(pairs, func(a, b pair) int { return compareKeys(a.key, b.key) })
	e.count(len(pairs))
	for _, p := range pairs {
		e.value(p.key, depth)
		e.value(p.value, depth)
	}
}

func compareKeys(a, b reflect.Value) (order int) {
	switch {
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case a.Kind() == reflect.Array:
		for i := 0; order == 0 && i < a.Len(); i++ {
			order = compareKeys(a.Index(i), b.Index(i))
		}
		return order
	case a.Kind() == reflect.Struct:
		for i := 0; order == 0 && i < a.NumField(); i++ {
			order = compareKeys(a.Field(i), b.Field(i))
		}
		return order
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	}
	return cmp.Compare(scalarBits(a), scalarBits(b))
}

func scalarBits(v reflect.Value) uint64 {
	switch {
	case v.CanInt():
		return uint64(v.Int())
	case v.CanUint():
		return v.Uint()
	case v.Kind() == reflect.Float32:
		return uint64(math.Float32bits(float32(v.Float())))
	case v.Kind() == reflect.Float64:
		return math.Float64bits(v.Float())
	}
	return bit(v.Bool())
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
