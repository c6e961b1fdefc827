// An AD8232 on an Arduino Uno or Nano, sampled 500 times a second by a timer.
//
//   AD8232:  OUTPUT  LO+  LO-  3.3V  GND        [sensors.front]
//   Arduino: A0      D10  D11  3.3V  GND        serial = "/dev/ttyACM0"
//                                               rate = 500
// It prints one reading a line, or "!" while a lead is off.

const long RATE_HZ = 500;
const long BAUD = 115200;  // carries 1,900 of the longest lines a second, so printing never sets the pace
const int ECG_PIN = A0, LEAD_OFF_PLUS_PIN = 10, LEAD_OFF_MINUS_PIN = 11;

void setup() {
  Serial.begin(BAUD);
  TCCR1A = 0;
  TCCR1B = bit(WGM12) | bit(CS11);  // Timer 1 counts at an eighth of the clock, and starts again at OCR1A
  OCR1A = F_CPU / 8 / RATE_HZ - 1;
  TCNT1 = 0;
}

void loop() {
  loop_until_bit_is_set(TIFR1, OCF1A);
  TIFR1 = bit(OCF1A);  // writing a one clears the flag
  int reading = analogRead(ECG_PIN);
  if (digitalRead(LEAD_OFF_PLUS_PIN) || digitalRead(LEAD_OFF_MINUS_PIN)) {
    Serial.println('!');
  } else {
    Serial.println(reading);
  }
}
