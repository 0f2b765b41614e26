package packet

// fold reduces a sum of 16-bit words to its one's complement form.
func fold(sum uint64) uint16 {
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return uint16(sum)
}

func sumWords(data []byte) (sum uint64) {
	for ; len(data) >= 2; data = data[2:] {
		sum += uint64(be.Uint16(data))
	}
	if len(data) == 1 {
		sum += uint64(data[0]) << 8
	}
	return sum
}

// replaceTerm swaps one word of a one's complement sum for another.
func replaceTerm(sum, before, after uint16) uint16 {
	return fold(uint64(sum) + uint64(^before) + uint64(after))
}
