/** Whether a key was pressed in a field, which needs it for itself. The page's shortcuts then leave it alone. */
export function isInField(event: KeyboardEvent): boolean {
  return (event.target as Element).matches("input[type=text], input[type=search], select");
}
