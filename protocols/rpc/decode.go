package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
)

const (
	// maxCount is the protocol's ceiling on the length of a list or a map.
	maxCount = 1 << 24
	// A decoded value may take baseMemory, and memoryPerByte for each byte of its body.
	baseMemory    = 64 << 10
	memoryPerByte = 32
)

var (
	errShort    = errors.New("the body ends before its value does")
	errTooMany  = fmt.Errorf("a count is over %d", maxCount)
	errTooLarge = errors.New("the value would take too much memory for the size of its body")
)

// Unmarshal decodes a whole body into what target points to, replacing all of it. The value shares no
// memory with the body. Empty slices and maps are nil, and a map's repeated key keeps its first value.
//
// It refuses values that nest over 100 deep, or would take more than 64 KiB and 32 times the body's size.
func Unmarshal(body []byte, target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("the target, a %T, is nil or not a pointer", target)
	}
	v := pointer.Elem()
	if v.Type() == rawType {
		v.SetBytes(append([]byte(nil), body...))
		return nil
	}
	if err := checkType(v.Type()); err != nil {
		return err
	}
	v.SetZero()
	d := decoder{in: body, memory: baseMemory + memoryPerByte*len(body)}
	d.value(v, 0)
	if d.err == nil && len(d.in) > 0 {
		return fmt.Errorf("%d bytes follow the value", len(d.in))
	}
	return d.err
}

// A decoder fills zero values. After its first error it reads zeros, and so allocates no more.
type decoder struct {
	in     []byte
	memory int // what may still be allocated
	err    error
}

func (d *decoder) value(v reflect.Value, depth int) {
	if depth > maxDepth {
		d.fail(errTooDeep)
	}
	if d.err != nil {
		return
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(string(d.bytes()))
	case reflect.Slice:
		d.list(v, depth+1)
	case reflect.Array:
		d.elements(v, depth)
	case reflect.Map:
		d.pairs(v, depth+1)
	case reflect.Pointer:
		if element := v.Type().Elem(); d.number(1) != 0 && d.afford(1, element.Size()) {
			v.Set(reflect.New(element))
			d.value(v.Elem(), depth+1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			d.value(v.Field(i), depth)
		}
	default:
		setScalar(v, d.number(width(v.Kind())))
	}
}

func (d *decoder) list(v reflect.Value, depth int) {
	element := v.Type().Elem()
	if element.Kind() == reflect.Uint8 {
		v.SetBytes(append([]byte(nil), d.bytes()...))
	} else if n := d.count(minimumSize(element)); d.afford(n, element.Size()) {
		v.Grow(n)
		v.SetLen(n)
		d.elements(v, depth)
	}
}

func (d *decoder) elements(v reflect.Value, depth int) {
	for i := 0; i < v.Len() && d.err == nil; i++ {
		d.value(v.Index(i), depth)
	}
}

func (d *decoder) pairs(v reflect.Value, depth int) {
	t := v.Type()
	n := d.count(minimumSize(t.Key()) + minimumSize(t.Elem()))
	// A Go map has at least eight slots, of which about half may be spare, and a control byte for each.
	if n == 0 || !d.afford(max(8, 2*n), t.Key().Size()+t.Elem().Size()+1) {
		return
	}
	v.Set(reflect.MakeMapWithSize(t, n))
	key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
	for ; n > 0 && d.err == nil; n-- {
		value.SetZero()
		d.value(key, depth)
		d.value(value, depth)
		if !v.MapIndex(key).IsValid() {
			v.SetMapIndex(key, value)
		}
	}
}

func (d *decoder) bytes() []byte {
	if n := d.count(1); d.afford(n, 1) {
		return d.take(n)
	}
	return nil
}

// count reads how many elements follow, and believes it only if the body has room for them.
func (d *decoder) count(elementSize int) int {
	switch n := d.number(4); {
	case n > uint64(len(d.in)/max(elementSize, 1)):
		d.fail(errShort)
	case n > maxCount:
		d.fail(errTooMany)
	default:
		return int(n)
	}
	return 0
}

func (d *decoder) afford(n int, size uintptr) bool {
	if d.memory -= n * int(size); d.memory < 0 {
		d.fail(errTooLarge)
	}
	return d.err == nil
}

func (d *decoder) number(width int) uint64 {
	var bits [8]byte
	copy(bits[:], d.take(width))
	return binary.LittleEndian.Uint64(bits[:])
}

func (d *decoder) take(n int) (taken []byte) {
	if n > len(d.in) {
		d.fail(errShort)
		return nil
	}
	taken, d.in = d.in[:n], d.in[n:]
	return taken
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.in, d.err = nil, err
	}
}

func setScalar(v reflect.Value, bits uint64) {
	switch {
	case v.CanInt():
		v.SetInt(int64(bits)) // narrowing restores the sign
	case v.CanUint():
		v.SetUint(bits)
	case v.Kind() == reflect.Float32:
		v.SetFloat(float64(math.Float32frombits(uint32(bits))))
	case v.Kind() == reflect.Float64:
		v.SetFloat(math.Float64frombits(bits))
	default:
		v.SetBool(bits != 0)
	}
}
